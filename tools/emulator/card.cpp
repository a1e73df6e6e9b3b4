#include "tools/emulator/card.hpp"

#include <algorithm>

#include "base/environment.hpp"
#include "base/fail.hpp"
#include "runtime/target/target.hpp"
#include "tools/emulator/state.hpp"

namespace kiln {
namespace {

const emulator::Card* chosen_card = nullptr;
std::uint64_t chosen_seed = 0;

void present(const std::string& name) {
  const auto* found = std::ranges::find(emulator::kCards, parse_target(name).arch, &emulator::Card::arch);
  if (found == emulator::kCards.end()) {
    fail(ErrorCode::argument, "the emulator presents sm_80 or sm_90, and not {}", name);
  }
  if (chosen_card != nullptr && chosen_card != found) {
    fail(ErrorCode::argument, "the emulator already presents sm_{} in this process", chosen_card->arch);
  }
  chosen_card = found;
}

}  // namespace

const char* cuda::kilnEmulatorPresent(const char* arch) {
  static auto& problem = *new std::string;
  const auto lock = emulator::lock_driver();
  try {
    chosen_seed = environment::emulator_seed();
    if (arch != nullptr) present(arch);
    if (chosen_card == nullptr) {
      within([] { return "KILN_EMULATOR_ARCH"; }, [] { present(environment::emulator_arch()); });
    }
    return nullptr;
  } catch (const Error& error) {
    return (problem = error.what()).c_str();
  }
}

const emulator::Card& emulator::card() { return chosen_card != nullptr ? *chosen_card : kCards.front(); }
std::uint64_t emulator::seed() { return chosen_seed; }

}  // namespace kiln
