#include "core/backends/probe_protocol.hpp"

#include <charconv>
#include <type_traits>

namespace engine::backends {
namespace {

constexpr std::string_view signature = "engine-probe " ENGINE_VERSION;

struct Malformed {};

// Each layout below is written once, and serves a Writer and a Reader alike.
template <typename Archive>
void transfer(Archive& archive, std::string& text) {
  archive.text(text);
}

template <typename Archive, typename Number>
  requires std::is_integral_v<Number> || std::is_enum_v<Number>
void transfer(Archive& archive, Number& number) {
  auto wide = static_cast<int64_t>(number);
  archive.number(wide);
  number = static_cast<Number>(wide);
}

template <typename Archive, typename T>
void transfer(Archive& archive, std::vector<T>& elements) {
  size_t count = elements.size();
  archive(count);
  for (size_t index = 0; index < count; ++index) {
    if (index == elements.size()) elements.emplace_back();  // one by one, since the count may be rubbish
    archive(elements[index]);
  }
}

template <typename Archive, typename T>
void transfer(Archive& archive, std::optional<T>& value) {
  bool present = value.has_value();
  archive(present);
  if (present) archive(value ? *value : value.emplace());
}

template <typename Archive>
void transfer(Archive& archive, kit::Problem& problem) {
  archive(problem.reason, problem.message, problem.remedy, problem.vendor_code);
}

template <typename Archive>
void transfer(Archive& archive, kit::Property& property) {
  archive(property.name, property.value);
}

template <typename Archive>
void transfer(Archive& archive, kit::OptionDescription& option) {
  archive(option.name, option.description);
}

template <typename Archive>
void transfer(Archive& archive, kit::Library& library) {
  archive(library.name, library.path, library.version);
}

template <typename Archive>
void transfer(Archive& archive, kit::Device& device) {
  archive(device.kind, device.name, device.pci_address, device.total_bytes, device.free_bytes, device.priority,
          device.hidden, device.page_sizes, device.step_tokens, device.capabilities, device.problem);
  for (uint8_t& byte : device.uuid) archive(byte);
}

template <typename Archive>
void transfer(Archive& archive, ProbeRecord& record) {
  PluginReport& report = record.report;
  archive(record.kind, record.text, record.number, report.abi, report.accepted, report.version, report.options,
          report.findings.devices, report.findings.libraries, report.findings.warnings, report.problem);
}

struct Writer {
  std::string line{signature};

  template <typename... Fields>
  void operator()(Fields&... fields) {
    (transfer(*this, fields), ...);
  }

  // Control characters become spaces, which also keeps a driver's words on one line and off the terminal's controls.
  void text(const std::string& field) {
    line += '\t';
    for (const char character : field) line += static_cast<unsigned char>(character) < ' ' ? ' ' : character;
  }

  void number(int64_t field) { text(std::to_string(field)); }
};

struct Reader {
  std::string_view rest;

  template <typename... Fields>
  void operator()(Fields&... fields) {
    (transfer(*this, fields), ...);
  }

  void text(std::string& field) {
    if (!rest.starts_with('\t')) throw Malformed{};
    rest.remove_prefix(1);
    field = rest.substr(0, rest.find('\t'));
    rest.remove_prefix(field.size());
  }

  void number(int64_t& field) {
    std::string digits;
    text(digits);
    const char* end = digits.data() + digits.size();
    const auto parsed = std::from_chars(digits.data(), end, field);
    if (parsed.ec != std::errc() || parsed.ptr != end) throw Malformed{};
  }
};

}  // namespace

std::string encode_record(ProbeRecord record) {
  Writer writer;
  writer(record);
  return writer.line + '\n';
}

std::optional<ProbeRecord> decode_record(std::string_view line) {
  if (!line.starts_with(signature)) return std::nullopt;
  Reader reader{line.substr(signature.size())};
  ProbeRecord record;
  try {
    reader(record);
  } catch (const Malformed&) {
    return std::nullopt;
  }
  if (!reader.rest.empty() || record.kind > ProbeRecord::Kind::final) return std::nullopt;
  return record;
}

}  // namespace engine::backends
