#include "tiers.hpp"

#include <algorithm>
#include <engine/kit/error.hpp>

#ifdef ENGINE_X86_TIERS
#include <cpuid.h>
#endif

namespace engine::cpu {
namespace {

void append(std::string& list, const std::string& item) { list += (list.empty() ? "" : ", ") + item; }

#ifdef ENGINE_X86_TIERS
struct Identification {
  unsigned eax = 0, ebx = 0, ecx = 0, edx = 0;

  explicit Identification(unsigned leaf) { __get_cpuid_count(leaf, 0, &eax, &ebx, &ecx, &edx); }
};

/// XCR0: the registers that the operating system saves when it switches threads.
unsigned saved_registers(const Identification& basic) {
  unsigned low = 0;
  if ((basic.ecx & bit_OSXSAVE) != 0) asm volatile("xgetbv" : "=a"(low) : "c"(0) : "edx");
  return low;
}

void add_x86_tiers(std::vector<Tier>& tiers) {
  const Identification basic(1);
  const Identification extended(7);
  const unsigned saved = saved_registers(basic);
  std::string missing;
  const auto need = [&](unsigned word, unsigned bits, const char* feature) {
    if ((word & bits) != bits) append(missing, feature);
  };

  need(basic.ecx, bit_AVX, "AVX");
  need(extended.ebx, bit_AVX2, "AVX2");
  need(basic.ecx, bit_FMA, "FMA");
  need(basic.ecx, bit_F16C, "F16C");
  if (missing.empty()) need(saved, 0x06, "the operating system's support for AVX");
  tiers.push_back({"avx2", &avx2_kernels, missing});

  need(extended.ebx, bit_AVX512F | bit_AVX512BW | bit_AVX512DQ | bit_AVX512VL, "AVX-512 F/BW/DQ/VL");
  need(extended.ecx, bit_AVX512VNNI, "AVX-512 VNNI");
  if (missing.empty()) need(saved, 0xE6, "the operating system's support for AVX-512");
  tiers.push_back({"avx512", &avx512_kernels, missing});
}
#endif

}  // namespace

std::vector<Tier> detect_tiers() {
  std::vector<Tier> tiers = {{"portable", &portable_kernels}};
#ifdef ENGINE_X86_TIERS
  add_x86_tiers(tiers);
#endif
  return tiers;
}

Tier choose_tier(const std::vector<Tier>& tiers, const std::optional<std::string>& name) {
  const Tier& best = *std::find_if(tiers.rbegin(), tiers.rend(), [](const Tier& tier) { return tier.missing.empty(); });
  if (!name) return best;

  std::string known;
  for (const Tier& tier : tiers) {
    append(known, tier.name);
    if (tier.name != *name) continue;
    if (tier.missing.empty()) return tier;
    throw kit::Error(ENGINE_REASON_INVALID_OPTION,
                     "tier " + tier.name + " cannot run: this machine lacks " + tier.missing,
                     "Use tier=" + best.name + ", or leave the option out.");
  }
  throw kit::Error(ENGINE_REASON_INVALID_OPTION, "there is no tier '" + *name + "'", "Use one of " + known + ".");
}

}  // namespace engine::cpu
