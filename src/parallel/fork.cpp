// `-gpu 0,1` starts a process for each GPU, as mpirun does. With threads instead, one GPU's
// allocation could deadlock with another's NCCL call, and Python layers would contend for the GIL.
#include <sys/prctl.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <csignal>
#include <cstring>
#include <iostream>

#include "core/error.hpp"
#include "parallel/ranks.hpp"
#include "parallel/sockets.hpp"

namespace caffe {
namespace {

// Returns 0 once all ranks have succeeded, or else the exit status of the first that fails.
int await_ranks(std::vector<pid_t>& ranks, const sigset_t& signals) {
  while (std::ranges::count(ranks, 0) < std::ssize(ranks)) {
    siginfo_t received{};
    // A terminal sends its signals to the ranks itself.
    if (sigwaitinfo(&signals, &received) > 0 && received.si_signo != SIGCHLD &&
        received.si_code == SI_USER && ranks[0] != 0)
      kill(ranks[0], received.si_signo);
    for (std::size_t rank = 0; rank < ranks.size(); ++rank) {
      int status = 0;
      if (ranks[rank] == 0 || waitpid(ranks[rank], &status, WNOHANG) == 0) continue;
      ranks[rank] = 0;
      if (WIFSIGNALED(status))
        std::cerr << "error: rank " << rank << " has died: " << strsignal(WTERMSIG(status)) << '\n';
      if (status != 0) return WIFEXITED(status) ? WEXITSTATUS(status) : 1;
    }
  }
  return 0;
}

[[noreturn]] void supervise(std::vector<pid_t> ranks, const sigset_t& signals) {
  const int status = await_ranks(ranks, signals);
  std::erase(ranks, 0);
  for (const pid_t rank : ranks) kill(rank, SIGKILL);
  for (const pid_t rank : ranks) waitpid(rank, nullptr, 0);
  std::_Exit(status);
}

}  // namespace

std::unique_ptr<Collective> fork_ranks(int count) {
  std::vector<int> at_rank_0;
  std::vector<int> at_others;
  for (int rank = 1; rank < count; ++rank) {
    std::array<int, 2> ends{};
    if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends.data()) != 0)
      fail_system("connect", "the ranks", errno);
    at_rank_0.push_back(ends[0]);
    at_others.push_back(ends[1]);
  }

  sigset_t signals;
  sigset_t before;
  sigemptyset(&signals);
  for (const int number : {SIGCHLD, SIGINT, SIGTERM, SIGHUP, SIGUSR1, SIGUSR2})
    sigaddset(&signals, number);
  std::signal(SIGCHLD, SIG_DFL);  // if it is ignored, there is no status to wait for
  sigprocmask(SIG_BLOCK, &signals, &before);

  const pid_t supervisor = getpid();
  std::vector<pid_t> ranks;
  for (int rank = 0; rank < count; ++rank) {
    ranks.push_back(fork());
    if (ranks.back() < 0) fail_system("start", concat("rank ", rank), errno);
    if (ranks.back() > 0) continue;
    prctl(PR_SET_PDEATHSIG, SIGKILL);
    if (getppid() != supervisor) std::_Exit(1);
    sigprocmask(SIG_SETMASK, &before, nullptr);
    return std::make_unique<SocketCollective>(
        Shard{rank, count}, rank == 0 ? at_rank_0 : std::vector{at_others[rank - 1]});
  }
  supervise(ranks, signals);
}

}  // namespace caffe
