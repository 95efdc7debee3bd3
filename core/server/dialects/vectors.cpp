#include "core/server/dialects/vectors.hpp"

#include <algorithm>
#include <bit>
#include <cmath>
#include <numeric>

#include "core/base/error.hpp"
#include "core/chat/prompt_length.hpp"
#include "core/runtime/embedding.hpp"
#include "core/server/dialects/fields.hpp"

namespace engine::server {
namespace {

using Kind = JsonValue::Kind;

constexpr size_t max_inputs = 2048;

std::vector<JsonValue> inputs_of(const JsonValue& list) {
  std::vector<JsonValue> inputs = list.items();
  if (inputs.empty() || inputs.size() > max_inputs) list.reject(format("must have 1 to {} items", max_inputs));
  return inputs;
}

std::string base64(std::span<const float> vector) {
  static_assert(std::endian::native == std::endian::little);
  constexpr std::string_view digits = "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789+/";
  const std::span<const std::byte> bytes = std::as_bytes(vector);
  std::string text;
  for (size_t first = 0; first < bytes.size(); first += 3) {
    const size_t count = std::min<size_t>(3, bytes.size() - first);
    uint32_t group = 0;
    for (size_t index = 0; index < count; ++index)
      group |= std::to_integer<uint32_t>(bytes[first + index]) << (16 - 8 * index);
    for (size_t index = 0; index < 4; ++index) text += index <= count ? digits[group >> (18 - 6 * index) & 63] : '=';
  }
  return text;
}

void shorten(std::vector<float>& vector, size_t dimensions) {
  if (dimensions > vector.size()) bad_input("dimensions is {}, but the model has only {}", dimensions, vector.size());
  vector.resize(dimensions);
  const float length = std::sqrt(std::inner_product(vector.begin(), vector.end(), vector.begin(), 0.0F));
  for (float& element : vector) element = length > 0 ? element / length : 0;
}

Json usage_json(size_t tokens) { return Json::object().set("prompt_tokens", tokens).set("total_tokens", tokens); }

}  // namespace

Computation read_embedding_request(const JsonValue& body, const std::string& name, const Tokenizer& tokenizer,
                                   uint32_t context) {
  const JsonValue input = body["input"];
  const bool is_one = !input.is(Kind::array) || (!input.items().empty() && input.items()[0].is(Kind::number));
  std::vector<std::vector<Token>> texts;
  for (const JsonValue& text : is_one ? std::vector{input} : inputs_of(input)) {
    if (text == "") text.reject("must not be empty");
    if (text.is(Kind::string)) chat::refuse_if_far_too_long(tokenizer, text.string(), context);
    texts.push_back(text.is(Kind::array) ? read_tokens(text)
                                         : tokenizer.encode(text.string(), {.parse_special = false}));
    if (texts.back().size() > context) break;  // the model refuses it, so the rest need not be encoded
  }
  const std::string encoding = body["encoding_format"].string_or("float");
  if (encoding != "float" && encoding != "base64") body["encoding_format"].reject("must be float or base64");
  const size_t dimensions = body["dimensions"] ? body["dimensions"].integer(1) : 0;

  return [=, texts = std::move(texts)](LoadedModel& model) {
    Embeddings embeddings = embed(model, texts);
    Json data = Json::array();
    for (size_t index = 0; index < texts.size(); ++index) {
      std::vector<float>& vector = embeddings.vectors[index];
      if (dimensions > 0) shorten(vector, dimensions);
      data.add(Json::object()
                   .set("object", "embedding")
                   .set("index", index)
                   .set("embedding", encoding == "float" ? Json(vector) : Json(base64(vector))));
    }
    return Json::object()
        .set("object", "list")
        .set("model", name)
        .set("data", data)
        .set("usage", usage_json(embeddings.tokens));
  };
}

Computation read_rerank_request(const JsonValue& body, const std::string& name, const Tokenizer& tokenizer,
                                uint32_t context) {
  const std::string query = body["query"].string();
  chat::refuse_if_far_too_long(tokenizer, query, context);
  std::vector<std::string> documents;
  for (const JsonValue& document : inputs_of(body["documents"])) {
    documents.push_back((document.is(Kind::object) ? document["text"] : document).string());
    chat::refuse_if_far_too_long(tokenizer, documents.back(), context);
  }
  const size_t wanted = body["top_n"] ? body["top_n"].integer(1) : documents.size();
  const bool returns_documents = body["return_documents"].boolean_or(false);

  return [=, documents = std::move(documents)](LoadedModel& model) {
    const Relevance relevance = rerank(model, query, documents);
    std::vector<size_t> order(documents.size());
    std::iota(order.begin(), order.end(), 0);
    std::ranges::sort(order, {}, [&](size_t index) { return std::pair(-relevance.scores[index], index); });
    order.resize(std::min(wanted, order.size()));
    Json results = Json::array();
    for (const size_t index : order) {
      Json result = Json::object()
                        .set("index", index)
                        .set("relevance_score", 1 / (1 + std::exp(-double{relevance.scores[index]})));
      if (returns_documents) result.set("document", Json::object().set("text", documents[index]));
      results.add(result);
    }
    return Json::object().set("model", name).set("results", results).set("usage", usage_json(relevance.tokens));
  };
}

}  // namespace engine::server
