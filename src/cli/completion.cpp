#include <iostream>

#include "cli/command.hpp"
#include "core/text.hpp"

namespace caffe::cli {
namespace {

// Where the script has no suggestion, bash falls back to completing file names.
void print_completion(const Arguments& /*none*/) {
  Arguments names;
  std::string cases;
  for (const Command& command : commands()) {
    names.push_back(command.name);
    cases += concat("    ", command.name, ":-*) words='-", join(flags_of(command), " -"),
                    " -help' ;;\n");
  }
  std::cout << "_caffe() {\n"
               "  local word=${COMP_WORDS[COMP_CWORD]} words= dash=\n"
               "  [[ $word != --* ]] || dash=- word=${word#-}\n"
               "  case ${COMP_WORDS[1]}:$word in\n"
            << cases
            << "  esac\n"
               "  if [[ $COMP_CWORD == 1 || ${COMP_WORDS[1]}:$COMP_CWORD == help:2 ]]; then\n"
               "    words='"
            << join(names, " ")
            << " help -version'\n"
               "  fi\n"
               "  mapfile -t COMPREPLY < <(compgen -P \"$dash\" -W \"$words\" -- \"$word\")\n"
               "}\n"
               "complete -o default -F _caffe caffe caffe.bin\n";
}

}  // namespace

Command completion_command() {
  return {"completion",
          "Print a bash completion script for commands and flags",
          "",
          ">caffe.bash && source caffe.bash",
          {},
          0,
          0,
          print_completion};
}

}  // namespace caffe::cli
