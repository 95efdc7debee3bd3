#pragma once

#include <cstdint>
#include <map>
#include <string>

#include "core/hub/http.hpp"

namespace engine::hub {

struct RemoteFile {
  std::string name;
  uint64_t size = 0;
  std::string hash;  ///< hexadecimal; empty if the hub withholds it, as it does for a gated repository
  bool is_lfs = false;
};

/// The newest commit of a repository on the hub. Every name and hash in it is safe to use in a path.
class RemoteRepository {
 public:
  /// Asks the hub, and gives up within ten seconds if that does not answer.
  explicit RemoteRepository(std::string repository);

  const std::string& commit() const { return commit_; }
  const std::map<std::string, RemoteFile>& files() const { return files_; }

  /// A file that can be fetched, or an error that says why not.
  const RemoteFile& file(const std::string& name) const;

  HttpResponse fetch(const RemoteFile& file, uint64_t offset, decltype(HttpRequest::receive) receive);

  /// Throws the error that explains a response that did not succeed.
  [[noreturn]] void refuse(const HttpResponse& response) const;

 private:
  struct Page {
    std::string body;
    std::string next;
  };

  Page ask(const std::string& url, long total_seconds);
  void add_files(const std::string& listing);
  std::string access_advice() const;

  std::string repository_;
  std::string endpoint_;
  std::string token_;
  HttpClient client_;
  std::string commit_;
  std::map<std::string, RemoteFile> files_;
};

}  // namespace engine::hub
