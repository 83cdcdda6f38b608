#include "core/cli_plugin.hpp"

int main(int argc, char** argv) { return caffe_cli_main(argc, argv, {}); }
