#include "cli/command.hpp"

int main(int argc, char** argv) { return caffe::cli::run_program(argc, argv); }
