"""`report --html`, as an HTML parser reads it."""

from html.parser import HTMLParser
from pathlib import Path

from running import FIXTURES, ProgramTest, training_trace

MODULE = "<script>alert(1)</script>\"'&amp;<img src=x>"


class Page(HTMLParser):
    def __init__(self, text: str) -> None:
        super().__init__()
        self.names: set[str] = set()  # Of tags and of attributes.
        self.texts: list[str] = []
        self.feed(text)

    def handle_starttag(self, tag: str, attrs: list[tuple[str, str | None]]) -> None:
        self.names |= {tag, *dict(attrs)}

    def handle_data(self, data: str) -> None:
        self.texts.append(data)

    def cells_after(self, name: str, count: int) -> list[str]:
        return self.texts[self.texts.index(name) + 1 :][:count]


class Pages(ProgramTest):
    @classmethod
    def setUpClass(cls) -> None:
        super().setUpClass()
        (cls.folder / "traces").mkdir()
        for rank in range(3):
            (cls.folder / f"traces/{rank}.json").write_text(training_trace(rank, 3, slow_rank=1, module=MODULE))
        cls.call("import", "traces", "-o", "job")

    def page_of(self, path: str | Path) -> Page:
        return Page(self.call("report", path, "--html", "-").stdout)

    def test_it_stands_alone_and_names_stay_text(self) -> None:
        page = self.page_of("job/0.wgcap")
        self.assertEqual(page.names & {"script", "img", "link", "src", "href"}, set())
        # 300 of each step's 750 µs, in 6 steps of 2 kernels.
        self.assertEqual(page.cells_after(MODULE, 4), ["40.0%", "300 µs", "1.80 ms", "12"])
        self.assertIn("Not checked", page.texts)

    def test_it_opens_with_the_fault(self) -> None:
        page = self.page_of(FIXTURES / "h100_pytorch.wgcap")
        self.assertIn("1 fault", page.texts)
        self.assertIn("fault, pass 217", page.texts)

    def test_a_job_names_its_straggler(self) -> None:
        page = self.page_of("job")
        self.assertEqual(page.cells_after("rank 1", 1), ["the others wait for"])
        self.assertEqual(page.cells_after("rank 2", 3)[1:], ["400 µs", "50.0 µs"])

    def test_a_capture_is_never_replaced(self) -> None:
        self.assertIn("is a capture", self.call("report", "job", "--html", "job/0.wgcap", status=2).stderr)
