"""Runs forms of PTX's exact scalar instructions on edge values, and prints a hash of what the GPU gives for each.

Its output is tests/fixtures/ptx_results.txt, whose lines say all that the emulator's test needs to do the same.
"""

import itertools
import subprocess
import tempfile
import zlib
from pathlib import Path

import numpy

THREADS = 512
ROUNDINGS = ("rn", "rz", "rm", "rp")
INTEGERS = ("u16", "s16", "u32", "s32", "u64", "s64")
HALVES = ("f16", "f16x2", "bf16", "bf16x2")
KERNEL = Path(__file__).resolve().parents[2] / "tests/fixtures/ptx_form_kernel.ptx"
HEADER = ".version 8.7\n.target sm_90a\n.address_size 64\n"
# Random bits under the mask, added to the base, are numbers of moderate size.
MASKS_AND_BASES = {
    "int": (2**64 - 1, 0),
    "f16": (0x9FFF9FFF, 0x30003000),
    "bf16": (0x87FF87FF, 0x3C003C00),
    "f32": (0x8FFFFFFF, 0x38000000),
    "f64": (0x83FFFFFFFFFFFFFF, 0x3E00000000000000),
}


def bits_of(dtype: str) -> int:
    if dtype.startswith("e"):
        return 16
    return 32 if dtype.endswith("x2") else max(16, int(dtype.lstrip("usbft")))


def kind_of(dtype: str) -> str:
    return dtype.removesuffix("x2") if dtype.lstrip("b").startswith("f") else "int"


def edges(kind: str) -> list[int]:
    if kind == "int":
        small = [0, 1, 2, 5, 16, 31, 32, 33, 64, 255, 0x7FFF, 0x8000, 2**24 + 1, 2**31 - 1, 2**31, 2**32 - 1]
        return [*small, 2**63 - 1, 2**63, 2**64 - 7, 2**64 - 1]
    bits, fraction = {"f16": (16, 10), "bf16": (16, 7), "f32": (32, 23), "f64": (64, 52)}[kind]
    sign, unit = 1 << bits - 1, 1 << fraction
    infinity = sign - unit
    one = infinity >> 1 & infinity
    third = one - 2 * unit + unit // 3
    sizes = [0, 1, one, one + unit + unit // 4, infinity - 1, infinity, third]
    others = [unit - 1, unit, one + 1, one - unit, one + 8 * unit + 7 * unit // 8, infinity + unit // 2]
    values = sizes + [size | sign for size in sizes] + others
    return [value | (values[i * 7 % 20] << 16 if bits == 16 else 0) for i, value in enumerate(values)]


def inputs(kind: str) -> numpy.ndarray:
    """Three operands for each thread: every pair of edge values, and then random numbers."""
    values, (mask, base) = edges(kind), MASKS_AND_BASES[kind]
    words = [values[place % 20] for i in range(20) for j in range(20) for place in (i, j, i + 3 * j)]
    state = 1
    while len(words) < 3 * THREADS:
        state = (state * 6364136223846793005 + 1442695040888963407) % 2**64
        words.append(((state ^ state >> 32) & mask) + base)
    return numpy.array(words, dtype=numpy.uint64)


def candidates() -> list[tuple[str, str]]:
    """Each is a kind of input and an instruction. Those that ptxas refuses are dropped later."""
    forms = []

    def add(names: str, modifiers: list[tuple[str, ...]], dtypes: tuple[str, ...], shape: str) -> None:
        for name, chosen, dtype in itertools.product(names.split(), itertools.product(*modifiers), dtypes):
            opcode = ".".join(word for word in (name, *chosen, dtype) if word)
            operands = shape.replace("#", str(bits_of(dtype))).replace("*", str(2 * bits_of(dtype)))
            forms.append((kind_of(dtype), f"{opcode} {operands}"))

    one, two, three = "d#, a#", "d#, a#, b#", "d#, a#, b#, c#"
    floats, ftz, untyped = ("f32", "f64"), ("", "ftz"), ("b16", "b32", "b64")
    add("add sub add.sat sub.sat mul.lo mul.hi mul24.lo mul24.hi min max min.relu", [], INTEGERS, two)
    add("add min max max.relu", [], ("u16x2", "s16x2"), two)
    add("mad.lo mad.hi mad.hi.sat mad24.lo mad24.hi sad", [], INTEGERS, three)
    add("div rem", [], INTEGERS, two)
    add("mul.wide", [], INTEGERS[:4], "d*, a#, b#")
    add("mad.wide", [], INTEGERS[:4], "d*, a#, b#, c*")
    add("abs neg not cnot brev", [], INTEGERS + untyped, one)
    add("popc clz bfind bfind.shiftamt", [], INTEGERS + untyped, "d32, a#")
    add("shl shr", [], INTEGERS + untyped, "d#, a#, b32")
    add("bfe", [], INTEGERS, "d#, a#, b32, c32")
    add("bfi", [], untyped, "d#, a#, b#, c32, b32")
    add("bmsk szext", [("clamp", "wrap")], ("b32", "u32", "s32"), two)
    add("shf.l shf.r", [("clamp", "wrap")], ("b32",), three)
    add("prmt", [], ("b32",), three)
    add("lop3", [], ("b32",), three + ", 0x6a")
    add("dp4a dp2a.lo dp2a.hi", [("u32", "s32")], ("u32", "s32"), three)
    forms += [("int", f"prmt.b32.{mode} d32, a32, b32, c32") for mode in ("f4e", "b4e", "rc8", "ecl", "ecr", "rc16")]
    add("add sub mul", [ROUNDINGS, ("", "ftz", "sat")], floats + HALVES, two)
    add("div", [ROUNDINGS, ftz], floats, two)
    add("fma", [ROUNDINGS, ("", "ftz", "sat")], floats, three)
    add("fma.rn", [("", "ftz", "sat", "relu")], HALVES, three)
    add("sqrt rcp", [ROUNDINGS, ftz], floats, one)
    add("abs neg", [ftz], floats + HALVES, one)
    add("min max", [("", "ftz", "NaN", "xorsign.abs")], floats + HALVES, two)
    add("copysign", [], floats, two)
    add("testp", [("finite", "infinite", "number", "notanumber", "normal", "subnormal")], floats, "p, a#")
    tests = ("eq", "ne", "lt", "ge", "hi", "leu", "gtu", "neu", "num", "nan")
    add("setp", [tests], ("s16", "u32", "s64", "f16", "bf16", *floats), "p, a#, b#")
    add("setp.lt", [("and", "or", "xor", "and.ftz")], ("f32",), "p, a#, b#, !c")
    add("set.le", [("u32", "f32", "f16x2", "bf16x2")], ("s32", "f32", "f16x2", "bf16x2"), "d32, a#, b#")
    add("slct.u32", [], ("s32", "f32"), three)
    numbers = ("u8", "s8", "u16", "s32", "u32", "s64", "u64", "f16", "bf16", *floats)
    for to, source in itertools.product(numbers, repeat=2):
        styles = [""] + ["sat", "rni", "rzi", "rmi", "rpi", *ROUNDINGS, "rn.sat", "rn.ftz", "rpi.ftz", "rn.relu"]
        styles += ["rn.satfinite"]
        add("cvt", [tuple(styles), (to,)], (source,), f"d{bits_of(to)}, a#")
    packed = ("f16x2", "bf16x2", "e4m3x2", "e5m2x2")
    for to in packed:
        add("cvt", [("rn", "rz", "rn.relu", "rn.satfinite"), (to,)], ("f32",), f"d{bits_of(to)}, a32, b32")
        add("cvt.rn.satfinite", [(to,)], ("f16x2",), "d16, a32")
        forms.append(("int", f"cvt.rn.f16x2.{to} d32, a16"))
    add("cvt", [("rna", "rn", "rz", "rna.satfinite"), ("tf32",)], ("f32",), "d32, a32")
    return forms


def module_of(forms: list[tuple[str, str]]) -> str:
    text = KERNEL.read_text()
    return HEADER + "".join(text.replace("NAME", f"k{i}").replace("FORM", form) for i, (_, form) in enumerate(forms))


def accepted(forms: list[tuple[str, str]], folder: Path) -> list[tuple[str, str]]:
    """Asks ptxas about all at once, each on a line of its own."""
    start = HEADER + KERNEL.read_text().split("FORM")[0]
    (folder / "all.ptx").write_text(start + "".join(f"{form};\n" for _, form in forms) + "}\n")
    command = ["ptxas", "-arch=sm_90a", "all.ptx", "-o", "all.cubin"]
    errors = subprocess.run(command, cwd=folder, capture_output=True, text=True, check=False).stderr
    return [each for line, each in enumerate(forms, start.count("\n") + 1) if f"line {line}; error" not in errors]


def print_results(results: dict[tuple[str, str], numpy.ndarray]) -> None:
    """The bits of an f32 or f64 NaN are not defined, so all count as one."""
    for kind, numbers in MASKS_AND_BASES.items():
        print("inputs", kind, *(f"{number:x}" for number in (*numbers, *edges(kind))))
    for (kind, form), words in results.items():
        is_nan = numpy.isnan(words.view("f8")) | (words < 2**32) & numpy.isnan(words.astype("u4").view("f4"))
        hashed = numpy.where(is_nan, 1, words) if "f32" in form or "f64" in form else words
        print(f"{zlib.crc32(hashed.tobytes()):08x} {kind} {form}")


def main() -> None:
    import cupy

    results = {}
    with tempfile.TemporaryDirectory() as folder:
        forms = accepted(candidates(), Path(folder))
        (Path(folder) / "forms.ptx").write_text(module_of(forms))
        module = cupy.RawModule(path=f"{folder}/forms.ptx")
        operands = {kind: cupy.asarray(inputs(kind)) for kind in MASKS_AND_BASES}
        out = cupy.empty(THREADS, dtype=numpy.uint64)
        for number, (kind, form) in enumerate(forms):
            module.get_function(f"k{number}")((1,), (THREADS,), (operands[kind], out))
            results[kind, form] = out.get()
    print_results(results)


if __name__ == "__main__":
    main()
