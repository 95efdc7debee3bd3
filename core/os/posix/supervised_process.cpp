// The child is only a supervisor: it forks the worker, and outlives it to clean up.
#include "core/os/supervised_process.hpp"

#include <fcntl.h>
#include <poll.h>
#include <spawn.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/signalfd.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

#include <array>
#include <csignal>
#include <cstdio>
#include <cstring>
#include <fstream>
#include <system_error>

namespace engine::os {
namespace {

constexpr int answer_channel = 3;
// The supervisor sends the worker's wait status through it, and takes its closing as the order to stop.
constexpr int lifeline = 4;
constexpr int stop_patience_ms = 2000;

int checked(int result) {
  if (result < 0) throw std::system_error(errno, std::generic_category());
  return result;
}

int spawn(const std::filesystem::path& program, const std::vector<std::string>& arguments,
          const std::array<int, lifeline + 1>& channels) {
  std::vector<char*> words{const_cast<char*>(program.c_str())};
  for (const std::string& argument : arguments) words.push_back(const_cast<char*>(argument.c_str()));
  words.push_back(nullptr);

  posix_spawn_file_actions_t actions;
  posix_spawn_file_actions_init(&actions);
  posix_spawn_file_actions_addopen(&actions, STDIN_FILENO, "/dev/null", O_RDONLY, 0);
  for (int channel = 1; channel <= lifeline; ++channel) {
    posix_spawn_file_actions_adddup2(&actions, channels.at(channel), channel);
  }

  // In a group of its own, the supervisor survives Ctrl-C long enough to clean up.
  posix_spawnattr_t attributes;
  posix_spawnattr_init(&attributes);
  posix_spawnattr_setflags(&attributes, POSIX_SPAWN_SETPGROUP | POSIX_SPAWN_SETSIGMASK);
  sigset_t no_signals;
  sigemptyset(&no_signals);
  posix_spawnattr_setsigmask(&attributes, &no_signals);

  pid_t id = 0;
  const int failure = posix_spawn(&id, program.c_str(), &actions, &attributes, words.data(), environ);
  posix_spawnattr_destroy(&attributes);
  posix_spawn_file_actions_destroy(&actions);
  if (failure != 0) throw std::system_error(failure, std::generic_category());
  return id;
}

Ending describe(int wait_status) {
  if (!WIFSIGNALED(wait_status)) return {.status = WEXITSTATUS(wait_status)};
  static constexpr std::pair<int, const char*> names[] = {
      {SIGSEGV, "SIGSEGV"}, {SIGBUS, "SIGBUS"},   {SIGILL, "SIGILL"},   {SIGFPE, "SIGFPE"}, {SIGABRT, "SIGABRT"},
      {SIGKILL, "SIGKILL"}, {SIGTERM, "SIGTERM"}, {SIGTRAP, "SIGTRAP"}, {SIGSYS, "SIGSYS"}};
  const int signal = WTERMSIG(wait_status);
  std::string name = "signal " + std::to_string(signal);
  for (const auto& [number, known] : names) {
    if (number == signal) name = known;
  }
  return {.crash = name + " (" + strsignal(signal) + ")", .illegal_instruction = signal == SIGILL};
}

[[noreturn]] void be_worker(const std::function<void()>& work) {
  setpgid(0, 0);
  prctl(PR_SET_PDEATHSIG, SIGKILL);
  close(lifeline);
  fcntl(answer_channel, F_SETFD, FD_CLOEXEC);
  const rlimit no_core_files{0, 0};
  setrlimit(RLIMIT_CORE, &no_core_files);
  work();
  for (;;) pause();
}

void wait_for_worker_or_parent(pid_t worker) {
  sigset_t child_signal;
  sigemptyset(&child_signal);
  sigaddset(&child_signal, SIGCHLD);
  sigprocmask(SIG_BLOCK, &child_signal, nullptr);
  std::array<pollfd, 2> events{{{lifeline, POLLIN}, {signalfd(-1, &child_signal, SFD_NONBLOCK), POLLIN}}};
  while (events[0].revents == 0) {
    siginfo_t ended{};
    if (waitid(P_PID, worker, &ended, WEXITED | WNOHANG | WNOWAIT) != 0 || ended.si_pid != 0) return;
    poll(events.data(), events.size(), -1);
    signalfd_siginfo taken{};
    while (::read(events[1].fd, &taken, sizeof taken) > 0) {
    }
  }
}

// As a subreaper this process inherits the worker's descendants, also those that left its process group.
void kill_orphans() {
  const std::string list = "/proc/self/task/" + std::to_string(getpid()) + "/children";
  do {
    std::ifstream children(list);
    if (!children) return;
    for (pid_t child = 0; children >> child;) kill(child, SIGKILL);
  } while (wait(nullptr) > 0);
}

class Descriptor {
 public:
  Descriptor() = default;
  ~Descriptor() { reset(); }
  Descriptor(const Descriptor&) = delete;
  Descriptor& operator=(const Descriptor&) = delete;

  int get() const { return number_; }
  void reset(int number = -1) {
    if (number_ >= 0) close(number_);
    number_ = number;
  }

 private:
  int number_ = -1;
};

}  // namespace

struct SupervisedProcess::Child {
  std::array<Descriptor, lifeline + 1> channels;  // by their numbers in the child
  pid_t id = 0;

  std::string drain(size_t channel);
  std::optional<Ending> read_ending();
};

SupervisedProcess::SupervisedProcess(const std::filesystem::path& program, const std::vector<std::string>& arguments)
    : child_(std::make_unique<Child>()) {
  std::array<Descriptor, lifeline + 1> far_ends;
  std::array<int, lifeline + 1> numbers{};
  for (int channel = 1; channel <= lifeline; ++channel) {
    int ends[2];
    checked(channel == lifeline ? socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends) : pipe2(ends, O_CLOEXEC));
    child_->channels.at(channel).reset(ends[0]);
    far_ends.at(channel).reset(ends[1]);
    checked(fcntl(ends[0], F_SETFL, O_NONBLOCK));
    // Above the child's own numbers, so that putting one in its place cannot close another.
    numbers.at(channel) = checked(fcntl(ends[1], F_DUPFD_CLOEXEC, lifeline + 1));
    far_ends.at(channel).reset(numbers.at(channel));
  }
  child_->id = spawn(program, arguments, numbers);
}

SupervisedProcess::~SupervisedProcess() {
  if (child_->id == 0) return;
  pollfd closed{child_->channels[lifeline].get(), POLLIN};
  shutdown(closed.fd, SHUT_WR);
  while (child_->id != 0) {
    const int ready = poll(&closed, 1, stop_patience_ms);
    if (ready == 0 || (ready < 0 && errno != EINTR)) return;
    child_->read_ending();
  }
}

std::string SupervisedProcess::Child::drain(size_t channel) {
  Descriptor& descriptor = channels.at(channel);
  if (descriptor.get() < 0) return {};
  std::array<char, size_t{1} << 16> buffer;  // all that a pipe holds
  const ssize_t count = ::read(descriptor.get(), buffer.data(), buffer.size());
  if (count == 0) descriptor.reset();
  return count > 0 ? std::string(buffer.data(), count) : std::string();
}

std::optional<Ending> SupervisedProcess::Child::read_ending() {
  int status = 0;
  const ssize_t count = ::read(channels[lifeline].get(), &status, sizeof status);
  if (count < 0 && (errno == EAGAIN || errno == EINTR)) return std::nullopt;
  if (count <= 0 && id != 0) {  // the supervisor itself has ended
    while (waitpid(id, &status, 0) < 0 && errno == EINTR) {
    }
    id = 0;
  }
  return describe(status);
}

WorkerOutput SupervisedProcess::read(std::chrono::milliseconds patience) {
  std::array<pollfd, lifeline> events{};
  for (size_t index = 0; index < events.size(); ++index)
    events.at(index) = {child_->channels.at(index + 1).get(), POLLIN};
  poll(events.data(), events.size(), static_cast<int>(patience.count()));

  // Latest first, so that nothing that was written before an ending or an answer is missed.
  WorkerOutput output;
  output.ending = child_->read_ending();
  output.answer = child_->drain(answer_channel);
  output.standard_output = child_->drain(STDOUT_FILENO);
  output.standard_error = child_->drain(STDERR_FILENO);
  return output;
}

bool run_supervised(const std::function<void()>& work) {
  if (fcntl(lifeline, F_GETFD) < 0) return false;
  prctl(PR_SET_CHILD_SUBREAPER, 1);
  std::signal(SIGCHLD, SIG_DFL);  // if the parent ignores it, there would be no status to wait for
  const pid_t worker = checked(fork());
  if (worker == 0) be_worker(work);

  wait_for_worker_or_parent(worker);
  kill(worker, SIGKILL);
  kill(-worker, SIGKILL);
  int status = 0;
  waitpid(worker, &status, 0);
  send(lifeline, &status, sizeof status, MSG_NOSIGNAL);
  kill_orphans();
  return true;
}

void write_answer(std::string_view bytes) {
  std::fflush(stdout);
  while (!bytes.empty()) {
    const ssize_t count = write(answer_channel, bytes.data(), bytes.size());
    if (count < 0 && errno != EINTR) _exit(1);
    if (count > 0) bytes.remove_prefix(count);
  }
}

}  // namespace engine::os
