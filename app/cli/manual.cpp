#include "app/cli/manual.h"

#include <algorithm>

#include "engine/base/error.h"
#include "engine/base/file.h"
#include "engine/base/text.h"

namespace wg::cli {
namespace {

std::string escaped(std::string_view text, std::string_view special) {
  std::string result;
  for (const char letter : text)
    result += special.find(letter) != std::string_view::npos ? std::string{'\\', letter} : std::string{letter};
  return result;
}

std::string roff(std::string_view text) { return "\\&" + escaped(text, "-"); }

// With spaces between them; empty unless the option has a choice.
std::string choices_of(const OptionHelp& option) {
  if (!option.names.empty() && option.names.back() == "--device") return "cpu vulkan cuda";
  std::string choices = option.value.find('|') == std::string::npos ? "" : option.value;
  std::ranges::replace(choices, '|', ' ');
  return choices;
}

std::string man_page(const std::vector<CommandHelp>& commands, std::string_view version) {
  std::string page = fmt::format(R"(.TH WARPGLASS 1 "" "{}"
.SH NAME
warpglass, warpglass\-gui \- profile and debug work on a GPU
.SH SYNOPSIS
.B warpglass
.I COMMAND
[\fIOPTIONS\fR]
.br
.B warpglass\-gui
[\fIFILE\fR] [\fB\-\-compare\fR \fICAPTURE\fR]
.SH DESCRIPTION
Warpglass runs an ONNX model as fused Vulkan or CUDA kernels, or records any Vulkan or CUDA program.
It keeps each pass's time, buffers, code and bindings in a capture, an SQLite file that opens with no GPU.
.PP
Every command takes \fB\-\-help\fR, \fB\-\-json\fR for its result as JSON, and \fB\-\-progress\fR auto|lines|none.
\fB\-\-json\-file\fR FILE writes the JSON to a file, and \fB\-\-json\-limit\fR N bounds its lists (1000 by default, 0 for all).
.SH COMMANDS
)",
                                 version);
  for (const CommandHelp& command : commands) {
    std::string usage = command.name;
    std::string options;
    for (const OptionHelp& option : command.options) {
      const std::string name = option.names.empty() ? "" : option.names.back();
      if (name == "--help" || name.starts_with("--json") || name == "--progress") continue;
      if (name.empty()) usage += option.is_required ? " " + option.value : " [" + option.value + "]";
      options += fmt::format(".TP\n\\fB{}\\fR{}\\fI{}\\fR\n{}.\n", roff(join(option.names, ", ")),
                             name.empty() ? "" : " ", roff(option.value), roff(option.text));
    }
    if (command.name == "record") usage += " -- PROGRAM [ARG...]";
    page += fmt::format(".SS {}\n{}{}\n{}", roff(usage), roff(command.text), command.text.ends_with('.') ? "" : ".",
                        options);
  }
  return page + R"(.SH EXIT STATUS
0 fine; 1 a check or a gate failed; 2 bad input or usage; 3 the device or the system failed; 130 interrupted.
\fBrecord\fR exits as its program did.
.SH FILES
.TP
.I ~/.cache/warpglass
Compiled kernels, tuning, and what was sent here with \fB\-\-host\fR.
.SH SEE ALSO
The manual, in \fIshare/doc/warpglass\fR under the installation's prefix.
)";
}

std::string bash_completion(const std::vector<CommandHelp>& commands) {
  std::vector<std::string> names{"--help", "--version"};
  std::string cases;
  for (const CommandHelp& command : commands) {
    names.push_back(command.name);
    std::vector<std::string> flags;
    for (const OptionHelp& option : command.options) {
      flags.insert(flags.end(), option.names.begin(), option.names.end());
      if (!choices_of(option).empty())
        cases += fmt::format("    '{} {} '*) words='{}' ;;\n", command.name, option.names.back(), choices_of(option));
    }
    cases += fmt::format("    '{} '*' -'*) words='{}' ;;\n", command.name, join(flags, " "));
  }
  return fmt::format(R"sh(# shellcheck shell=bash
_warpglass() {{
  local words='' word=${{COMP_WORDS[COMP_CWORD]}}
  local before=${{COMP_WORDS[COMP_CWORD - 1]}}
  if [[ $word == = ]]; then word=''; elif [[ $before == = ]]; then before=${{COMP_WORDS[COMP_CWORD - 2]}}; fi
  if [[ $before == -- ]]; then
    mapfile -t COMPREPLY < <(compgen -c -- "$word")
    return
  fi
  if [[ " ${{COMP_WORDS[*]:0:COMP_CWORD}} " == *' -- '* ]]; then return; fi
  case "${{COMP_WORDS[1]}} $before $word" in
    *' --host '*) words=$(compgen -A hostname) ;;
{}  esac
  if ((COMP_CWORD == 1)); then words='{}'; fi
  mapfile -t COMPREPLY < <(compgen -W "$words" -- "$word")
}}
complete -o default -F _warpglass warpglass
)sh",
                     cases, join(names, " "));
}

std::string zsh_completion(const std::vector<CommandHelp>& commands) {
  std::string names;
  std::string cases;
  for (const CommandHelp& command : commands) {
    names += "    " + shell_quoted(command.name + ":" + command.text) + "\n";
    cases += "  " + command.name + ") _arguments -S";
    for (const OptionHelp& option : command.options) {
      std::string value = option.value == "N" ? ":number: " : ":value:_files";
      if (!option.names.empty() && option.names.back() == "--host") value = ":host:_hosts";
      if (!choices_of(option).empty()) value = ":value:(" + choices_of(option) + ")";
      for (const std::string& name : option.names) {
        cases += " \\\n    " + shell_quoted(fmt::format("*{}[{}]{}", name, escaped(option.text, "[]:"),
                                                        option.value.empty() ? "" : value));
      }
    }
    cases += " '*:file:_files' ;;\n";
  }
  return fmt::format(R"sh(#compdef warpglass
if ((CURRENT == 2)); then
  local -a names=(
{}  )
  _describe command names
  return
fi
shift words
((CURRENT--))
case $words[1] in
{}esac
)sh",
                     names, cases);
}

}  // namespace

int write_manual(const std::vector<CommandHelp>& commands, std::string_view version, std::string_view form,
                 const std::string& path) {
  if (form != "man" && form != "bash" && form != "zsh") throw bad_input("{} takes man, bash or zsh", kManualCommand);
  const std::string text =
      form == "man" ? man_page(commands, version) : (form == "bash" ? bash_completion : zsh_completion)(commands);
  write_file(path, as_bytes(text));
  return 0;
}

}  // namespace wg::cli
