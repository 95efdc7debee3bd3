#include "tiers.hpp"

#include <algorithm>
#include <engine/kit/error.hpp>

#ifdef ENGINE_X86_TIERS
#include <cpuid.h>
#elif defined(ENGINE_ARM_TIERS)
#include <asm/hwcap.h>
#include <sys/auxv.h>
#endif

namespace engine::cpu {
namespace {

void append(std::string& list, const std::string& item) { list += (list.empty() ? "" : ", ") + item; }

/// The features that a tier needs and the machine lacks.
struct Missing {
  std::string list;

  Missing need(unsigned long word, unsigned long bits, const char* feature) const {
    Missing more = *this;
    if ((word & bits) != bits) append(more.list, feature);
    return more;
  }
};

#ifdef ENGINE_X86_TIERS
struct Identification {
  unsigned eax = 0, ebx = 0, ecx = 0, edx = 0;

  explicit Identification(unsigned leaf, unsigned subleaf = 0) {
    __get_cpuid_count(leaf, subleaf, &eax, &ebx, &ecx, &edx);
  }
};

/// XCR0: the registers that the operating system saves when it switches threads.
unsigned saved_registers(const Identification& basic) {
  unsigned low = 0;
  if ((basic.ecx & bit_OSXSAVE) != 0) asm volatile("xgetbv" : "=a"(low) : "c"(0) : "edx");
  return low;
}

void add_own_tiers(std::vector<Tier>& tiers) {
  static const Kernels avx2 = {avx2_floats, &avx2_integers};
  static const Kernels avx_vnni = {avx2_floats, &avx_vnni_integers};
  static const Kernels avx512 = {avx512_floats, &avx512_integers};
  static const Kernels avx512_with_bf16 = {avx512_floats, &avx512_integers, &avx512_bf16};

  const Identification basic(1);
  const Identification extended(7);
  const unsigned further = extended.eax >= 1 ? Identification(7, 1).eax : 0;
  const unsigned saved = saved_registers(basic);

  Missing narrow = Missing().need(basic.ecx, bit_AVX, "AVX").need(extended.ebx, bit_AVX2, "AVX2");
  narrow = narrow.need(basic.ecx, bit_FMA, "FMA").need(basic.ecx, bit_F16C, "F16C");
  if (narrow.list.empty()) narrow = narrow.need(saved, 0x06, "the operating system's support for AVX");
  tiers.push_back({"avx2", &avx2, narrow.list});
  tiers.push_back({"avx_vnni", &avx_vnni, narrow.need(further, bit_AVXVNNI, "AVX-VNNI").list});

  Missing wide =
      narrow.need(extended.ebx, bit_AVX512F | bit_AVX512BW | bit_AVX512DQ | bit_AVX512VL, "AVX-512 F/BW/DQ/VL");
  wide = wide.need(extended.ecx, bit_AVX512VNNI, "AVX-512 VNNI");
  if (wide.list.empty()) wide = wide.need(saved, 0xE6, "the operating system's support for AVX-512");
  tiers.push_back({"avx512", &avx512, wide.list});
  // AMD's cores start a vdpbf16ps as often as an FMA. On a Xeon it prefilled at two thirds of the FMAs' speed.
  const bool pairs_pay = Identification(0).ebx == signature_AMD_ebx;
  tiers.insert(tiers.end() - (pairs_pay ? 0 : 1),
               {"avx512_bf16", &avx512_with_bf16, wide.need(further, bit_AVX512BF16, "AVX-512 BF16").list});
}
#elif defined(ENGINE_ARM_TIERS)
void add_own_tiers(std::vector<Tier>& tiers) {
  static const Kernels neon = {neon_floats, &neon_integers};
  static const Kernels neon_dot = {neon_floats, &neon_dot_integers};
  static const Kernels neon_i8mm = {neon_floats, &neon_i8mm_integers};

  const Missing base = Missing().need(getauxval(AT_HWCAP), HWCAP_ASIMD, "NEON");
  const Missing dot = base.need(getauxval(AT_HWCAP), HWCAP_ASIMDDP, "the dot product");
  tiers.push_back({"neon", &neon, base.list});
  tiers.push_back({"neon_dot", &neon_dot, dot.list});
  tiers.push_back({"neon_i8mm", &neon_i8mm, dot.need(getauxval(AT_HWCAP2), HWCAP2_I8MM, "i8mm").list});
}
#else
void add_own_tiers(std::vector<Tier>& /*tiers*/) {}
#endif

}  // namespace

std::vector<Tier> detect_tiers() {
  static const Kernels portable = {portable_floats, &portable_integers};
  std::vector<Tier> tiers = {{"portable", &portable}};
  add_own_tiers(tiers);
  return tiers;
}

std::string names_of(const std::vector<Tier>& tiers) {
  std::string names;
  for (const Tier& tier : tiers) append(names, tier.name);
  return names;
}

Tier choose_tier(const std::vector<Tier>& tiers, const std::optional<std::string>& name) {
  const Tier& best = *std::find_if(tiers.rbegin(), tiers.rend(), [](const Tier& tier) { return tier.missing.empty(); });
  if (!name) return best;

  for (const Tier& tier : tiers) {
    if (tier.name != *name) continue;
    if (tier.missing.empty()) return tier;
    throw kit::Error(ENGINE_REASON_INVALID_OPTION,
                     "tier " + tier.name + " cannot run: this machine lacks " + tier.missing,
                     "Use tier=" + best.name + ", or leave the option out.");
  }
  throw kit::Error(ENGINE_REASON_INVALID_OPTION, "there is no tier '" + *name + "'",
                   "Use one of " + names_of(tiers) + ".");
}

}  // namespace engine::cpu
