#include "core/formats/model_files.hpp"

#include <gtest/gtest.h>

#include <cmath>

#include "core/formats/json.hpp"
#include "tests/support/files.hpp"
#include "tests/support/gguf_builder.hpp"
#include "tests/support/refusal.hpp"

namespace engine::testing {
namespace {

using Shape = std::vector<int64_t>;
constexpr uint32_t f32 = 0, q8_0 = 8, i8 = 24;

std::string_view contents(const StoredTensor& tensor) {
  return {reinterpret_cast<const char*>(tensor.bytes.data()), tensor.bytes.size()};
}

std::string safetensors(std::string_view header, std::string_view data) {
  return little_endian<uint64_t>(header.size()).append(header).append(data);
}

std::string safetensors_of(std::string_view name, std::string_view data) {
  return safetensors(format(R"({{"{0}":{{"dtype":"U8","shape":[{1}],"data_offsets":[0,{1}]}}}})", name, data.size()),
                     data);
}

std::string sample_gguf(uint32_t version = 3, uint32_t alignment = 32) {
  return GgufBuilder(version)
      .alignment(alignment)
      .string("name", "sample")
      .raw("negative", 1, "\xFE")
      .raw("epsilon", 6, little_endian(0.5F))
      .boolean("flag", true)
      .strings("words", {"a", "", "bc"})
      .tensor("first", {3, 2}, i8, "abcdef")
      .tensor("second", {32}, q8_0, std::string(34, 'q'))
      .bytes();
}

std::string shard(uint32_t index, std::string_view tensor) {
  GgufBuilder file;
  if (index == 0) file.string("name", "split");
  file.integer("split.no", index).integer("split.count", 2).integer("split.tensors.count", 2);
  return file.tensor(tensor, {tensor.size()}, i8, tensor).bytes();
}

class Files : public ::testing::Test {
 protected:
  ModelFiles open(std::string_view bytes, const char* name = "model.gguf") {
    std::filesystem::remove(folder.path() / name);  // overwriting makes some file systems wait for the disk
    return ModelFiles::open(folder.write(name, bytes));
  }

  ::testing::AssertionResult refuses(std::string_view words, const std::filesystem::path& name = "") {
    return is_refused(words, [&] { ModelFiles::open(folder.path() / name); });
  }

  void write_index(std::string_view second_file) {
    folder.write("config.json", "{}");
    folder.write("a.safetensors", safetensors_of("one", "1"));
    folder.write("model.safetensors.index.json",
                 format(R"({{"weight_map":{{"one":"a.safetensors","two":"{}"}}}})", second_file));
  }

  TemporaryFolder folder;
};

TEST_F(Files, GgufOpensInBothVersionsAtAnyAlignment) {
  for (const auto& [version, alignment] : {std::pair{2, 32}, {3, 1}, {3, 24}, {3, 4096}}) {
    const ModelFiles files = open(sample_gguf(version, alignment));
    EXPECT_EQ(files.format(), ModelFormat::gguf);
    EXPECT_EQ(files.metadata()["name"].string(), "sample");
    EXPECT_EQ(files.metadata()["negative"].integer(), -2);
    EXPECT_EQ(files.metadata()["epsilon"].real(), 0.5);
    EXPECT_TRUE(files.metadata()["flag"].boolean());
    EXPECT_EQ(join(files.metadata()["words"].strings()), "a, , bc");
    EXPECT_EQ(files.tensor("first").shape, (Shape{2, 3}));
    EXPECT_EQ(contents(files.tensor("first")), "abcdef");
    EXPECT_EQ(files.tensor("second").encoding, "q8_0");
    EXPECT_EQ(contents(files.tensor("second")), std::string(34, 'q'));
    EXPECT_TRUE(is_refused("has no tensor third", [&] { files.tensor("third"); }));
  }
}

TEST_F(Files, AnUnheardOfEncodingIsListedWithoutBytes) {
  const ModelFiles files = open(GgufBuilder().tensor("new", {4}, 200, "data").bytes());
  EXPECT_EQ(files.tensor("new").encoding, "gguf_type_200");
  EXPECT_TRUE(files.tensor("new").bytes.empty());
  const ModelFiles other =
      open(safetensors(R"({"w":{"dtype":"Q8_0","shape":[32],"data_offsets":[0,1]}})", "1"), "m.safetensors");
  EXPECT_EQ(other.tensor("w").encoding, "safetensors_type_q8_0");
  EXPECT_TRUE(other.tensor("w").bytes.empty());
}

TEST_F(Files, TruncationIsReportedAtEveryLength) {
  for (const auto& [name, whole] :
       {std::pair{"model.gguf", sample_gguf()}, {"model.safetensors", safetensors_of("one", "12345678")}}) {
    for (size_t size = 0; size < whole.size(); ++size) {
      const auto open_part = [this, name = name, part = whole.substr(0, size)] { open(part, name); };
      ASSERT_TRUE(is_refused(size == 0 ? "is empty" : "is truncated", open_part)) << name << " at " << size;
    }
  }
}

TEST_F(Files, DamageToAnyByteIsRefusedOrLeavesTensorsWithinTheFile) {
  for (const auto& [name, whole] :
       {std::pair{"model.gguf", sample_gguf()}, {"model.safetensors", safetensors_of("one", "12345678")}}) {
    for (size_t index = 0; index < whole.size(); ++index) {
      std::string damaged = whole;
      damaged[index] ^= index % 2 == 0 ? '\xFF' : '\x01';
      try {
        const ModelFiles files = open(damaged, name);
        for (const StoredTensor& tensor : files.tensors()) EXPECT_NE(damaged.find(contents(tensor)), std::string::npos);
      } catch (const Error& error) {
        EXPECT_EQ(error.fault(), Fault::input) << error.what();
      }
    }
  }
}

TEST_F(Files, MalformedGgufNamesTheCause) {
  constexpr uint64_t huge = uint64_t{1} << 40;
  std::string nested;
  for (int depth = 0; depth < 100; ++depth) nested += GgufBuilder::array_header(9, 1);
  const std::vector<std::pair<const char*, std::string>> cases = {
      {"is GGUF v1", GgufBuilder(1).bytes()},
      {"is GGUF v4", GgufBuilder(4).bytes()},
      {"big-endian", GgufBuilder(3 << 24).bytes()},
      {"GGML format", "tjgg...."},
      {"Git LFS pointer", "version https://git-lfs"},
      {"web page", "<!DOCTYPE html>"},
      {"is not a model", "some text"},
      {"claims 1099511627776 tensors", "GGUF" + little_endian(3) + little_endian(huge)},
      {"limit of 6000000 values", GgufBuilder().raw("a", 9, GgufBuilder::array_header(0, huge)).bytes()},
      {"nested deeper", GgufBuilder().raw("a", 9, nested).bytes()},
      {"unknown type 13", GgufBuilder().raw("a", 13, "").bytes()},
      {"the key a twice", GgufBuilder().integer("a", 1).integer("a", 2).bytes()},
      {"general.alignment is 0", GgufBuilder().integer("general.alignment", 0).bytes()},
      {"not aligned to 64",
       GgufBuilder().integer("general.alignment", 64).tensor("a", {0}, i8, "a").tensor("b", {0}, i8, "b").bytes()},
      {"impossible shape", GgufBuilder().tensor("a", {huge, huge}, f32, "").bytes()},
      {"impossible shape", GgufBuilder().tensor("a", {~uint64_t{0}}, f32, "").bytes()},
      {"blocks of 32", GgufBuilder().tensor("a", {16, 2}, q8_0, std::string(34, 'q')).bytes()},
      {"tensor a is defined twice", GgufBuilder().tensor("a", {1}, i8, "1").tensor("a", {1}, i8, "2").bytes()},
  };
  for (const auto& [words, bytes] : cases) {
    folder.write("model.gguf", bytes);
    EXPECT_TRUE(refuses(words, "model.gguf"));
  }
  EXPECT_TRUE(refuses("absent.gguf: No such file", "absent.gguf"));
}

TEST_F(Files, SplitGgufOpensFromAnyShard) {
  for (const auto& path : {folder.write("m-00001-of-00002.gguf", shard(0, "one")),
                           folder.write("m-00002-of-00002.gguf", shard(1, "two"))}) {
    const ModelFiles files = ModelFiles::open(path);
    EXPECT_EQ(files.metadata()["name"].string(), "split");
    ASSERT_EQ(files.tensors().size(), 2U);
    EXPECT_EQ(contents(files.tensors()[0]), "one");
    EXPECT_EQ(contents(files.tensors()[1]), "two");
  }
}

TEST_F(Files, SplitGgufNeedsEveryShardUnderItsOwnName) {
  folder.write("m-00001-of-00002.gguf", shard(0, "one"));
  EXPECT_TRUE(refuses("m-00002-of-00002.gguf is missing", "m-00001-of-00002.gguf"));
  folder.write("m-00002-of-00002.gguf", shard(0, "two"));
  EXPECT_TRUE(refuses("is not shard 2 of 2", "m-00001-of-00002.gguf"));
  folder.write("m-00002-of-00002.gguf", GgufBuilder().integer("split.no", 1).integer("split.count", 2).bytes());
  EXPECT_TRUE(refuses("is 2, but the shards hold 1", "m-00001-of-00002.gguf"));
  folder.write("renamed.gguf", shard(0, "one"));
  EXPECT_TRUE(refuses("must end in -00001-of-00002.gguf", "renamed.gguf"));
}

TEST_F(Files, AFolderGivesItsConfigurationAndTensors) {
  EXPECT_TRUE(refuses("has no config.json"));
  folder.write("config.json", "\xEF\xBB\xBF{\r\n\"hidden_size\": 8\r\n}\r\n");
  EXPECT_TRUE(is_refused("has no weights", [&] { ModelFiles::open(folder.path()).tensor("w"); }));
  folder.write("generation_config.json", R"({"top_k": 20})");
  folder.write(
      "model.safetensors",
      safetensors(R"({"__metadata__":{},"w":{"dtype":"BF16","shape":[2,1],"data_offsets":[1,5]}}  )", "-abcd"));
  const ModelFiles files = ModelFiles::open(folder.path());
  EXPECT_EQ(files.format(), ModelFormat::hugging_face);
  EXPECT_EQ(files.metadata()["hidden_size"].integer(), 8);
  EXPECT_EQ(files.generation_config()["top_k"].integer(), 20);
  EXPECT_EQ(files.tensor("w").encoding, "bf16");
  EXPECT_EQ(files.tensor("w").shape, (Shape{2, 1}));
  EXPECT_EQ(contents(files.tensor("w")), "abcd");
}

TEST_F(Files, MalformedSafetensorsNamesTheCause) {
  for (const auto& [words, header] : {
           std::pair{"w has 4 bytes, but its shape needs 8",
                     R"({"w":{"dtype":"F32","shape":[2],"data_offsets":[0,4]}})"},
           {"w.data_offsets[1] is 0", R"({"w":{"dtype":"F32","shape":[1],"data_offsets":[4,0]}})"},
           {"impossible shape", R"({"w":{"dtype":"F32","shape":[-1,-1],"data_offsets":[0,4]}})"},
           {"w.dtype is missing", R"({"w":{"shape":[1],"data_offsets":[0,4]}})"},
           {"not a safetensors file", "[]"},
       }) {
    folder.write("model.safetensors", safetensors(header, "1234"));
    EXPECT_TRUE(refuses(words, "model.safetensors"));
  }
}

TEST_F(Files, IndexedShardsMayBeLinksAsInTheHubsCache) {
  write_index("b.safetensors");
  EXPECT_TRUE(refuses("b.safetensors: No such file"));
  const TemporaryFolder blobs;
  std::filesystem::create_symlink(blobs.write("blob", safetensors_of("other", "2")), folder.path() / "b.safetensors");
  EXPECT_TRUE(refuses("weight_map.two is in no shard"));
  blobs.write("blob", safetensors_of("two", "2"));
  const ModelFiles files = ModelFiles::open(folder.path());
  EXPECT_EQ(contents(files.tensor("one")), "1");
  EXPECT_EQ(contents(files.tensor("two")), "2");
}

TEST_F(Files, NamesInAnIndexCannotLeaveTheFolder) {
  const TemporaryFolder neighbour;
  const auto outside = neighbour.write("b.safetensors", safetensors_of("two", "2"));
  const std::string relative = outside.lexically_relative(folder.path()).string();
  for (const std::string& name : {outside.string(), relative, "sub/../" + relative, std::string(R"(..\\b)"),
                                  std::string(".. /b"), std::string("C:b"), std::string(R"(a.safetensors\u0000)")}) {
    write_index(name);
    EXPECT_TRUE(refuses("outside the model's folder")) << name;
  }
}

TEST_F(Files, DroppedPagesLeaveMemoryAndCanBeReadAgain) {
  const std::string data(size_t{16} << 20, 'w');
  const ModelFiles files = open(GgufBuilder().tensor("w", {data.size()}, i8, data).bytes());
  const auto resident_kib = [] {
    const std::string totals = read_file("/proc/self/smaps_rollup");
    return std::stol(totals.substr(totals.find("Rss:") + 4));
  };
  if (!std::filesystem::exists("/proc/self/smaps_rollup"))
    GTEST_SKIP() << "this system does not report resident memory";
  files.read_ahead(files.tensor("w").bytes);
  ASSERT_TRUE(contents(files.tensor("w")) == data);
  const long before = resident_kib();
  files.drop_pages(files.tensor("w").bytes);
  EXPECT_GT(before - resident_kib(), 12 << 10);

  files.drop_pages(std::as_bytes(std::span(data)));  // not the file's, so it must keep its contents
  EXPECT_TRUE(contents(files.tensor("w")) == data);
}

TEST(Metadata, ErrorsNameTheFileAndTheKey) {
  const Metadata root = parse_json(R"({"rope": {"factors": [1, "x"], "type": null}, "width": 1.5})", "c.json");
  EXPECT_TRUE(
      is_refused("c.json: width must be an integer, but is a real number", [&] { root["width"].integer_or(1); }));
  EXPECT_TRUE(is_refused("c.json: rope.factors[1] must be a real number", [&] { root["rope"]["factors"].reals(); }));
  EXPECT_TRUE(is_refused("c.json: rope.low.limit is missing", [&] { root["rope"]["low"]["limit"].real(); }));
  EXPECT_TRUE(is_refused("rope.factors has 2 items, but needs 3", [&] { root["rope"]["factors"].at(2); }));
  EXPECT_EQ(root["rope"]["type"].string_or("default"), "default");
}

TEST(Json, TakesWhatPythonWrites) {
  const Metadata root = parse_json(
      R"({"long": 1000000000000000019884624838656, "limit": [-Infinity, NaN], "\u00e9": "\ud83e\udd99\n", "a": 1, "a": 2})",
      "c.json");
  EXPECT_EQ(root["long"].real(), 1e30);
  EXPECT_EQ(root["limit"].at(0).real(), -INFINITY);
  EXPECT_TRUE(std::isnan(root["limit"].at(1).real()));
  EXPECT_EQ(root["é"].string(), "🦙\n");
  EXPECT_EQ(root["a"].integer(), 2);
}

TEST(Json, RefusesWhatIsMalformed) {
  const std::string whole = R"({"a": [1, {"b": "c"}, true], "d": null})";
  std::vector<std::string> texts = {"{} {}", "{}, {}",    "{}] [{}",    "[1,]", "[1 2]",
                                    "[tru]", "{\"a\" 1}", "[\"\xFF\"]", "[1}",  "{}]"};
  texts.push_back(std::string(100, '[') + std::string(100, ']'));
  for (size_t size = 0; size < whole.size(); ++size) texts.push_back(whole.substr(0, size));
  for (const std::string& text : texts) EXPECT_TRUE(is_refused("c.json", [&] { parse_json(text, "c.json"); })) << text;
}

TEST(PublicFormats, FilesOfOtherWritersOpenOrAreRefusedByName) {
  SKIP_WITHOUT_PUBLIC_DATA();
  const auto open = [](const char* name) { return ModelFiles::open(public_data_folder() / "formats" / name); };
  EXPECT_TRUE(is_refused("GGUF v1", [&] { open("vocab-llama-v1.gguf"); }));
  EXPECT_TRUE(is_refused("big-endian", [&] { open("test-be-v3.gguf"); }));
  const ModelFiles aligned = open("test-le-v3.gguf");
  ASSERT_EQ(aligned.tensors().size(), 3U);
  for (int index = 0; index < 3; ++index) {
    std::string expected;
    for (int value = 0; value < 32 * (index + 1); ++value) expected += little_endian<float>(100 + index);
    EXPECT_EQ(contents(aligned.tensors()[index]), expected);
  }
  EXPECT_EQ(open("llama-2-tiny-random.gguf").tensor("token_embd.weight").shape, (Shape{32000, 8}));
  EXPECT_EQ(open("candle-jfk-codes.safetensors").tensor("codes").shape, (Shape{1, 2, 828}));
  EXPECT_EQ(open("safetensors-cpp-model.safetensors").tensor("weight2").encoding, "f64");
}

}  // namespace
}  // namespace engine::testing
