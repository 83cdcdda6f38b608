#include "cli/child_command.hpp"

#include <fcntl.h>
#include <gflags/gflags.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

#include <array>
#include <atomic>
#include <csignal>
#include <iostream>

#include "core/error.hpp"

namespace caffe::cli {
namespace {

gflags::FlagSaver* unset_flags = nullptr;  // deleting it restores them, so only a child does
std::atomic<pid_t> running_child = 0;
std::atomic<bool> is_interrupted = false;

void stop_child(int /*signal*/) {
  is_interrupted = true;
  if (const pid_t child = running_child; child > 0) kill(child, SIGTERM);
}

[[noreturn]] void be_child(const Arguments& words, int log) {
  prctl(PR_SET_PDEATHSIG, SIGTERM);
  for (const int stream : {STDOUT_FILENO, STDERR_FILENO}) dup2(log, stream);
  delete unset_flags;
  std::_Exit(exit_status_of(words, "caffe", [&] {
    run_command(words);
    return 0;
  }));
}

}  // namespace

void remember_unset_flags() {
  if (unset_flags == nullptr) unset_flags = new gflags::FlagSaver;
}

// A fork, unlike a new program, keeps the caller's own layer types and its Python interpreter.
bool run_in_child(const Arguments& words, const std::string& log) {
  const int descriptor = open(log.c_str(), O_WRONLY | O_CREAT | O_APPEND | O_CLOEXEC, 0666);
  if (descriptor < 0) fail_system("write", log, errno);
  std::cout << std::flush;
  const pid_t child = fork();
  if (child == 0) be_child(words, descriptor);
  const int reason = errno;
  close(descriptor);
  if (child < 0) fail_system("start", "caffe " + words[0], reason);
  running_child = child;
  const std::array previous{std::signal(SIGINT, stop_child), std::signal(SIGTERM, stop_child)};
  int status = 0;
  waitpid(child, &status, 0);
  running_child = 0;
  std::signal(SIGINT, previous[0]);
  std::signal(SIGTERM, previous[1]);
  if (is_interrupted) fail("it was stopped; the same command goes on from here");
  return WIFEXITED(status) && WEXITSTATUS(status) == 0;
}

}  // namespace caffe::cli
