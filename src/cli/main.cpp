#include "caffe/program.hpp"

int main(int argc, char** argv) { return caffe::run_program(argc, argv); }
