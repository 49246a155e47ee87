// The functions behind printf and assert.
#include <cstdio>
#include <cstring>

#include "emulator/instructions/lanewise.hpp"
#include "emulator/machine/access.hpp"
#include "emulator/machine/faults.hpp"
#include "emulator/machine/racy_values.hpp"
#include "emulator/text.hpp"

namespace kernfuzz::emulator {
namespace {

constexpr size_t kLongestText = 4096;

/// One thread's view of memory, by generic addresses.
struct Caller {
  Warp& warp;
  const Instruction& at;
  int lane;

  template <typename T>
  T read(uint64_t address) const {
    Lanes<uint64_t> addresses{};
    addresses[lane] = address;
    Access access(warp, at, addresses, kLaneBits[lane], Verb::read, sizeof(T), 1);
    access.next();
    if (RacyValues* racy = warp.grid->racy; racy != nullptr)
      racy->reach(warp, at, access.taint_read(0, sizeof(T)), "a printf");
    T value;
    std::memcpy(&value, access.data(lane), sizeof(T));
    return value;
  }

  /// Each source is the address of a parameter.
  uint64_t pointer(int index) const {
    return read<uint64_t>(lanes_of<uint64_t>(warp, at.s(index))[lane]);
  }

  std::string text_at(uint64_t address) const {
    std::string letters;
    while (address != 0 && letters.size() < kLongestText && read<char>(address) != '\0')
      letters += read<char>(address++);
    return letters;
  }

  /// Arguments lie one after another, each aligned to its size.
  template <typename T>
  T next(uint64_t& cursor) const {
    cursor = (cursor + sizeof(T) - 1) / sizeof(T) * sizeof(T) + sizeof(T);
    return read<T>(cursor - sizeof(T));
  }
};

// `flags` are what stands between the % and the conversion. Only a format made here reaches
// snprintf.
std::string printed(const Caller& caller, uint64_t& cursor, std::string_view flags,
                    char conversion) {
  std::string format = "%";
  for (const char flag : flags) {
    if (flag == '*') format += std::to_string(caller.next<int32_t>(cursor));
    if (std::strchr("+- #.0123456789", flag) != nullptr) format += flag;
  }
  const bool wide = flags.find_first_of("lzjt") != std::string_view::npos;
  std::string result(kLongestText, '\0');
  const auto print = [&](const char* length, auto value) {
    const std::string whole = format + length + conversion;
    result.resize(std::clamp<int>(std::snprintf(result.data(), result.size(), whole.c_str(), value),
                                  0, kLongestText - 1));
    return result;
  };
  if (conversion == '%') return "%";
  if (conversion == 'p') return hexadecimal(caller.next<uint64_t>(cursor));
  if (conversion == 's') return print("", caller.text_at(caller.next<uint64_t>(cursor)).c_str());
  if (std::strchr("eEfFgGaA", conversion) != nullptr) return print("", caller.next<double>(cursor));
  if (wide && conversion != 'c') return print("l", caller.next<int64_t>(cursor));
  return print("", caller.next<int32_t>(cursor));
}

void run_vprintf(Warp& warp, const Instruction& at, Mask active) {
  for_each_lane(active, [&](int lane) {
    const Caller caller{warp, at, lane};
    const std::string format = caller.text_at(caller.pointer(1));
    uint64_t cursor = caller.pointer(2);
    std::string output;
    for (size_t i = 0; i < format.size(); ++i) {
      const size_t last = format[i] == '%' ? format.find_first_of("%diouxXcspeEfFgGaA", i + 1) : i;
      if (last == i || last == std::string::npos) {
        output += format[i];
      } else {
        output += printed(caller, cursor, format.substr(i + 1, last - i - 1), format[last]);
        i = last;
      }
    }
    // Blocks that run again, to follow a race, have printed already.
    if (warp.grid->racy == nullptr) static_cast<void>(std::fputs(output.c_str(), stdout));
  });
}

void run_assertfail(Warp& warp, const Instruction& at, Mask active) {
  const Caller caller{warp, at, first_lane(active)};
  Fault fault = fault_at(warp, at, caller.lane, FaultKind::trap,
                         text("its assertion failed: ", caller.text_at(caller.pointer(0))));
  fault.is_assertion = true;
  throw Stop{std::move(fault)};
}

}  // namespace

bool call_system_function(Decoder& d, std::string_view name, const std::vector<Symbol>& actuals) {
  const bool prints = name == "vprintf" && actuals.size() == 3;
  if (!prints && (name != "__assertfail" || actuals.empty())) return false;
  Values addresses;
  for (const Symbol& actual : actuals)
    addresses.push_back(d.constant(kB64, kLocalWindow + actual.number));
  d.emit(prints ? run_vprintf : run_assertfail, {}, addresses);
  return true;
}

}  // namespace kernfuzz::emulator
