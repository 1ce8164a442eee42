// Loads, stores and atomics.

#include <algorithm>
#include <utility>

#include "fault.hpp"
#include "warp.hpp"

namespace verglas::ptx {
namespace {

/// Where the spaces other than global memory lie among generic addresses.
constexpr int kWindowBits = 56;

template <typename T>
T read(const std::byte* place) {
  T value;
  std::memcpy(&value, place, sizeof(T));
  return value;
}

template <typename T>
void load(Warp& warp, const Instruction& own) {
  const auto places =
      reach(warp, own.space, Use::kLoad, addresses_of(warp, own), sizeof(T) * own.operand_count);
  for (int i = 0; i < own.operand_count; ++i) {
    Lanes<T> values;
    for (int lane = 0; lane < kLanes; ++lane) values[lane] = read<T>(places[lane] + i * sizeof(T));
    warp.set(own.operands[i], values);
    if (sizeof(T) == 8 || (own.wide >> i & 1) == 0) continue;
    warp.fill(own.operands[i] + 1,
              [&](int lane) { return values[lane] < T{1} && values[lane] != 0 ? -1 : 0; });
  }
}

template <typename T>
void store(Warp& warp, const Instruction& own) {
  const auto places =
      reach(warp, own.space, Use::kStore, addresses_of(warp, own), sizeof(T) * own.operand_count);
  for (std::uint32_t left = warp.mask; left != 0; left &= left - 1) {
    const int lane = std::countr_zero(left);
    for (int i = 0; i < own.operand_count; ++i) {
      const T value = warp.get<T>(own.operands[i], lane);
      std::memcpy(places[lane] + i * sizeof(T), &value, sizeof(T));
    }
  }
}

/// The operands are the results, and then as many terms.
template <typename T, bool kRaises>
void update(Warp& warp, const Instruction& own) {
  const int count = own.operand_count / 2;
  const auto places =
      reach(warp, own.space, Use::kAtomic, addresses_of(warp, own), sizeof(T) * count);
  for (int i = 0; i < count; ++i) {
    Lanes<T> old{};
    for (std::uint32_t left = warp.mask; left != 0; left &= left - 1) {
      const int lane = std::countr_zero(left);
      std::byte* place = places[lane] + i * sizeof(T);
      const T term = warp.get<T>(own.operands[count + i], lane);
      old[lane] = read<T>(place);
      const T value = kRaises ? std::max(old[lane], term) : old[lane] + term;
      std::memcpy(place, &value, sizeof(T));
    }
    warp.set(own.operands[i], old);
  }
}

template <bool kToGeneric>
void convert_address(Warp& warp, const Instruction& own) {
  const auto window = own.space == Space::kGlobal ? 0 : std::uint64_t(own.space) << kWindowBits;
  Lanes<std::uint64_t> results;
  for (int lane = 0; lane < kLanes; ++lane)
    results[lane] =
        warp.get<std::uint64_t>(own.operands[1], lane) + (kToGeneric ? window : -window);
  warp.set(own.operands[0], results);
}

void check_global(Grid& grid, std::uint64_t low, std::uint64_t end) {
  if (low >= grid.last_block.start && end <= grid.last_block.end) return;
  bytes_at(grid.gpu, std::bit_cast<void*>(low), end - low, grid.launch->kernel->name.c_str());
  grid.last_block = block_at(low);
}

}  // namespace

Lanes<std::uint64_t> addresses_of(const Warp& warp, const Instruction& instruction) {
  Lanes<std::uint64_t> addresses;
  if (instruction.has_wide_address) {
    for (int lane = 0; lane < kLanes; ++lane)
      addresses[lane] = warp.get<std::uint64_t>(instruction.address, lane) + instruction.offset;
  } else {
    const auto offset = static_cast<std::uint32_t>(instruction.offset);
    for (int lane = 0; lane < kLanes; ++lane)
      addresses[lane] = warp.get<std::uint32_t>(instruction.address, lane) + offset;
  }
  return addresses;
}

Lanes<std::byte*> reach(Warp& warp, Space space, Use use, Lanes<std::uint64_t> addresses,
                        int bytes) {
  Grid& grid = *warp.grid;
  const std::uint64_t first = addresses[std::countr_zero(warp.mask)];
  for (std::uint32_t idle = ~warp.mask; idle != 0; idle &= idle - 1)
    addresses[std::countr_zero(idle)] = first;
  if (space == Space::kGeneric) {
    space = first >> kWindowBits == 0 ? Space::kGlobal : static_cast<Space>(first >> kWindowBits);
    for (std::uint64_t& address : addresses) address ^= first >> kWindowBits << kWindowBits;
  }
  std::uint64_t start = 0;
  std::uint64_t size = 0;
  std::uint64_t host = 0;
  std::uint64_t lane_pitch = 0;
  if (space == Space::kGlobal) {
    check_global(grid, first, first + bytes);
    start = grid.last_block.start;
    size = grid.last_block.end - start;
    host = distance_to_bytes();
  } else {
    std::vector<std::byte>& own = space == Space::kShared  ? grid.shared
                                  : space == Space::kLocal ? warp.local
                                                           : grid.launch->parameters;
    size = space == Space::kLocal ? lane_pitch = own.size() / kLanes : own.size();
    host = reinterpret_cast<std::uint64_t>(own.data());
  }
  std::uint64_t bits = 0;
  std::uint64_t overrun = 0;
  for (const std::uint64_t address : addresses) {
    bits |= address;
    overrun |= (address - start) | (start + size - bytes - address);
  }
  if (overrun >> 63 != 0 || (bits & (bytes - 1)) != 0) {
    fault("{} made an access that is {}", grid.launch->kernel->name,
          overrun >> 63 != 0 ? "out of bounds" : "misaligned");
  }
  if (grid.traffic && space == Space::kGlobal) grid.traffic->count_global(use, addresses);
  if (grid.traffic && space == Space::kShared)
    grid.traffic->count_shared(use, addresses, warp.mask, bytes);
  for (std::uint64_t& address : addresses) address += std::exchange(host, host + lane_pitch);
  return std::bit_cast<Lanes<std::byte*>>(addresses);
}

Operation memory_access_for(const Opcode& opcode, Instruction& instruction) {
  if (opcode.has("global")) instruction.space = Space::kGlobal;
  if (opcode.has("shared")) instruction.space = Space::kShared;
  if (opcode.has("local")) instruction.space = Space::kLocal;
  if (opcode.has("param")) instruction.space = Space::kParameter;
  if (!opcode.only_has(
          {"global", "shared", "local", "param", "nc", "v2", "v4", "v8", "to", "add", "max"}))
    return nullptr;
  const std::string_view name = opcode.name();
  // Parameters are operands of other machine instructions.
  if (name == "cvta" || instruction.space == Space::kParameter) instruction.slots = 0;
  if (name == "cvta") return opcode.has("to") ? convert_address<false> : convert_address<true>;
  return for_type_or_byte(opcode.type(), [&]<typename T>(T) -> Operation {
    if (name == "ld") return load<T>;
    if (name == "st") return store<T>;
    if (name != "atom") return nullptr;
    return opcode.has("max") ? update<T, true> : update<T, false>;
  });
}

}  // namespace verglas::ptx
