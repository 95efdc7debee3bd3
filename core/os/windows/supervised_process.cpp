// The child is the worker itself. It runs in a job object, which Windows empties when the parent's handle closes.
#include "core/os/supervised_process.hpp"

#include <array>
#include <csignal>
#include <cstdio>
#include <system_error>

#include "core/base/format.hpp"
#include "core/os/environment.hpp"
#include "platform/windows/win32.hpp"

namespace engine::os {
namespace {

using platform::Handle;

constexpr const char* answer_variable = "ENGINE_ANSWER_PIPE";  // the number of the worker's handle
constexpr DWORD pipe_bytes = 1 << 16;
constexpr DWORD stop_patience_ms = 2000;
constexpr DWORD poll_ms = 2;           // anonymous pipes cannot be waited for
constexpr DWORD aborted = 0x40000015;  // STATUS_FATAL_APP_EXIT

HANDLE answer_pipe = nullptr;

template <typename Result>
Result checked(Result result) {
  if (!result) throw std::system_error(static_cast<int>(GetLastError()), std::system_category());
  return result;
}

// The reverse of CommandLineToArgvW, to which backslashes are special only before a quote.
std::string quoted_argument(const std::string& argument) {
  std::string text = "\"";
  size_t backslashes = 0;
  for (const char character : argument) {
    if (character == '"') text.append(backslashes + 1, '\\');
    backslashes = character == '\\' ? backslashes + 1 : 0;
    text += character;
  }
  return text.append(backslashes, '\\') + '"';
}

std::wstring environment_with(const std::string& assignment) {
  std::wstring block = platform::widen(assignment) + L'\0';
  const std::unique_ptr<wchar_t, decltype(&FreeEnvironmentStringsW)> own(checked(GetEnvironmentStringsW()),
                                                                         FreeEnvironmentStringsW);
  for (std::wstring_view entry = own.get(); !entry.empty(); entry = entry.data() + entry.size() + 1) {
    block.append(entry).push_back(L'\0');
  }
  return block;
}

Handle make_job() {
  Handle job(checked(CreateJobObjectW(nullptr, nullptr)));
  JOBOBJECT_EXTENDED_LIMIT_INFORMATION limits{};
  limits.BasicLimitInformation.LimitFlags =
      JOB_OBJECT_LIMIT_KILL_ON_JOB_CLOSE | JOB_OBJECT_LIMIT_DIE_ON_UNHANDLED_EXCEPTION;
  checked(SetInformationJobObject(job.get(), JobObjectExtendedLimitInformation, &limits, sizeof limits));
  return job;
}

/// The handles that the worker gets.
struct FarEnds {
  HANDLE input, output, error, answer;
};

// It inherits these alone. Otherwise workers that start at the same time would hold each other's pipes.
PROCESS_INFORMATION spawn_suspended(const std::filesystem::path& program, std::wstring command, FarEnds ends) {
  std::array handles{ends.input, ends.output, ends.error, ends.answer};
  for (const HANDLE handle : handles) checked(SetHandleInformation(handle, HANDLE_FLAG_INHERIT, HANDLE_FLAG_INHERIT));
  SIZE_T size = 0;
  InitializeProcThreadAttributeList(nullptr, 1, 0, &size);
  std::vector<std::byte> storage(size);
  auto* attributes = reinterpret_cast<LPPROC_THREAD_ATTRIBUTE_LIST>(storage.data());
  checked(InitializeProcThreadAttributeList(attributes, 1, 0, &size));
  const std::unique_ptr<_PROC_THREAD_ATTRIBUTE_LIST, decltype(&DeleteProcThreadAttributeList)> owner(
      attributes, DeleteProcThreadAttributeList);
  checked(UpdateProcThreadAttribute(attributes, 0, PROC_THREAD_ATTRIBUTE_HANDLE_LIST,
                                    static_cast<void*>(handles.data()), sizeof handles, nullptr, nullptr));

  STARTUPINFOEXW start{.StartupInfo = {.cb = sizeof start,
                                       .dwFlags = STARTF_USESTDHANDLES,
                                       .hStdInput = ends.input,
                                       .hStdOutput = ends.output,
                                       .hStdError = ends.error},
                       .lpAttributeList = attributes};
  std::wstring environment =
      environment_with(format("{}={}", answer_variable, reinterpret_cast<uintptr_t>(ends.answer)));
  // Detached, it opens no console and does not hear Ctrl-C.
  const DWORD flags = CREATE_SUSPENDED | DETACHED_PROCESS | CREATE_UNICODE_ENVIRONMENT | EXTENDED_STARTUPINFO_PRESENT;
  PROCESS_INFORMATION started{};
  checked(CreateProcessW(program.c_str(), command.data(), nullptr, nullptr, TRUE, flags, environment.data(), nullptr,
                         &start.StartupInfo, &started));
  return started;
}

// Returns the end for writing.
Handle make_pipe(Handle& reading) {
  HANDLE near_end = nullptr;
  HANDLE far_end = nullptr;
  checked(CreatePipe(&near_end, &far_end, nullptr, pipe_bytes));
  reading.reset(near_end);
  return Handle(far_end);
}

std::string drain(const Handle& pipe) {
  DWORD count = 0;
  if (PeekNamedPipe(pipe.get(), nullptr, 0, nullptr, &count, nullptr) == 0 || count == 0) return {};
  std::string bytes(count, '\0');
  if (ReadFile(pipe.get(), bytes.data(), count, &count, nullptr) == 0) return {};
  bytes.resize(count);
  return bytes;
}

// A crash ends a process with the exception's code for its status.
Ending describe(DWORD status) {
  static constexpr std::pair<DWORD, const char*> names[] = {
      {EXCEPTION_ACCESS_VIOLATION, "an access violation"},  {EXCEPTION_ILLEGAL_INSTRUCTION, "an illegal instruction"},
      {EXCEPTION_INT_DIVIDE_BY_ZERO, "a division by zero"}, {EXCEPTION_STACK_OVERFLOW, "a stack overflow"},
      {EXCEPTION_IN_PAGE_ERROR, "a failed read of a file"}, {EXCEPTION_BREAKPOINT, "a breakpoint"},
      {STATUS_STACK_BUFFER_OVERRUN, "a failed check"},      {aborted, "a call of abort"}};
  const char* name = status >> 28 == 0xC ? "an exception" : nullptr;
  for (const auto& [code, known] : names) {
    if (code == status) name = known;
  }
  if (name == nullptr) return {.status = static_cast<int>(status)};
  return {.crash = format("{} (0x{:08X})", name, status),
          .illegal_instruction = status == EXCEPTION_ILLEGAL_INSTRUCTION};
}

// Otherwise a crash would wait for someone to close a dialog, or for a debugger.
void end_quietly_on_crashes() {
  SetErrorMode(SEM_FAILCRITICALERRORS | SEM_NOGPFAULTERRORBOX | SEM_NOOPENFILEERRORBOX);
  SetUnhandledExceptionFilter([](EXCEPTION_POINTERS* exception) -> LONG {
    TerminateProcess(GetCurrentProcess(), exception->ExceptionRecord->ExceptionCode);
    return EXCEPTION_EXECUTE_HANDLER;
  });
  std::signal(SIGABRT, [](int) {
    std::fflush(stderr);
    TerminateProcess(GetCurrentProcess(), aborted);
  });
}

}  // namespace

struct SupervisedProcess::Child {
  Handle job = make_job();
  Handle process;
  Handle output;
  Handle error;
  Handle answer;
};

SupervisedProcess::SupervisedProcess(const std::filesystem::path& program, const std::vector<std::string>& arguments)
    : child_(std::make_unique<Child>()) {
  std::string command = quoted_argument(program.string());
  for (const std::string& argument : arguments) command += ' ' + quoted_argument(argument);
  const Handle input = checked(platform::own(
      CreateFileW(L"NUL", GENERIC_READ, FILE_SHARE_READ | FILE_SHARE_WRITE, nullptr, OPEN_EXISTING, 0, nullptr)));
  const Handle output = make_pipe(child_->output);
  const Handle error = make_pipe(child_->error);
  const Handle answer = make_pipe(child_->answer);

  const PROCESS_INFORMATION started =
      spawn_suspended(program, platform::widen(command), {input.get(), output.get(), error.get(), answer.get()});
  const Handle thread(started.hThread);
  child_->process.reset(started.hProcess);
  if (AssignProcessToJobObject(child_->job.get(), started.hProcess) == 0) {
    const auto cause = static_cast<int>(GetLastError());
    TerminateProcess(started.hProcess, 1);
    throw std::system_error(cause, std::system_category());
  }
  ResumeThread(started.hThread);
}

SupervisedProcess::~SupervisedProcess() {
  TerminateJobObject(child_->job.get(), 1);
  WaitForSingleObject(child_->process.get(), stop_patience_ms);
}

WorkerOutput SupervisedProcess::read(std::chrono::milliseconds patience) {
  const auto deadline = std::chrono::steady_clock::now() + patience;
  for (DWORD wait = 0;; wait = poll_ms) {
    // Latest first, so that nothing that was written before an ending or an answer is missed.
    WorkerOutput output;
    if (WaitForSingleObject(child_->process.get(), wait) == WAIT_OBJECT_0) {
      DWORD status = 0;
      GetExitCodeProcess(child_->process.get(), &status);
      output.ending = describe(status);
    }
    output.answer = drain(child_->answer);
    output.standard_output = drain(child_->output);
    output.standard_error = drain(child_->error);
    const bool silent = output.answer.empty() && output.standard_output.empty() && output.standard_error.empty();
    if (output.ending || !silent || std::chrono::steady_clock::now() >= deadline) return output;
  }
}

bool run_supervised(const std::function<void()>& work) {
  const std::optional<std::string> number = variable(answer_variable);
  if (!number) return false;
  answer_pipe = reinterpret_cast<HANDLE>(std::strtoull(number->c_str(), nullptr, 10));
  if (GetFileType(answer_pipe) != FILE_TYPE_PIPE) return false;
  SetHandleInformation(answer_pipe, HANDLE_FLAG_INHERIT, 0);
  std::setvbuf(stderr, nullptr, _IONBF, 0);  // into a pipe it would be buffered, and a crash would lose its last words
  end_quietly_on_crashes();
  work();
  for (;;) Sleep(INFINITE);
}

void write_answer(std::string_view bytes) {
  std::fflush(stdout);
  for (DWORD count = 0; !bytes.empty(); bytes.remove_prefix(count)) {
    const auto size = static_cast<DWORD>(std::min<size_t>(bytes.size(), pipe_bytes));
    if (WriteFile(answer_pipe, bytes.data(), size, &count, nullptr) == 0) TerminateProcess(GetCurrentProcess(), 1);
  }
}

}  // namespace engine::os
