#pragma once

#include <array>
#include <atomic>
#include <limits>

#include "kernels/block.hpp"

namespace verglas::device {

/// The Block of kernels/block.hpp as plain loops in one CPU thread, for the kernels that need no
/// tuned version.
template <int kSharedBytes = 0>
class HostBlock {
 public:
  static constexpr bool kIsOneThread = true;

  /// GCC copies a struct in pieces of 16 bytes, and a wider load of the copy then stalls.
  template <typename T>
  using Loaded = std::conditional_t<alignof(T) >= 32, const T&, T>;

  template <typename T>
  struct Reader {
    const T* data;
    Loaded<T> operator[](Index i) const { return data[i]; }
  };

  template <typename T>
  struct Writer {
    T* data;
    Loaded<T> operator[](Index i) const { return data[i]; }
    void set(Index i, T value) const { data[i] = value; }
    void add(Index i, T value) const { data[i] += value; }
  };

  template <typename T>
  struct Accumulator {
    T* data;
    void add(Index i, T value) const {
      std::atomic_ref(data[i]).fetch_add(value, std::memory_order_relaxed);
    }
  };

  // NOLINTNEXTLINE(cppcoreguidelines-pro-type-member-init): shared memory starts uninitialised.
  explicit HostBlock(Index index) : index_(index) {}

  [[nodiscard]] Index index() const { return index_; }

  template <typename T>
  [[nodiscard]] Reader<T> read(View<const T> view) const {
    return {view.data};
  }
  template <typename T>
  [[nodiscard]] Writer<T> write(View<T> view) const {
    return {view.data};
  }
  template <typename T>
  [[nodiscard]] Accumulator<T> accumulate(View<T> view) const {
    return {view.data};
  }
  template <typename T>
  [[nodiscard]] Writer<T> shared(Index count) {
    const Index start = round_up(used_, alignof(T));
    used_ = start + count * Index{sizeof(T)};
    return {reinterpret_cast<T*>(shared_.data() + start)};
  }

  template <typename Body>
  void for_each(Index count, Body&& body) const {
    for (Index i = 0; i < count; ++i) body(i);
  }

  template <typename Body>
  void for_each(Index rows, Index columns, Body&& body) const {
    for (Index row = 0; row < rows; ++row) {
      for (Index column = 0; column < columns; ++column) body(row, column);
    }
  }

  template <typename Body>
  void once(Body&& body) const {
    body();
  }

  /// Eight partial sums keep the additions independent, and the rounding small.
  template <typename Term>
  auto sum(Index count, Term&& term) const {
    std::array<decltype(term(Index{})), 8> partial{};
    const Index whole = count / 8 * 8;
    for (Index i = 0; i < whole; i += 8) {
      for (Index lane = 0; lane < 8; ++lane) partial[lane] += term(i + lane);
    }
    for (Index i = whole; i < count; ++i) partial[0] += term(i);
    for (Index lane = 1; lane < 8; ++lane) partial[0] += partial[lane];
    return partial[0];
  }

  template <typename Term>
  auto max(Index count, Term&& term) const {
    using Limits = std::numeric_limits<decltype(term(Index{}))>;
    auto best = Limits::has_infinity ? -Limits::infinity() : Limits::lowest();
    for (Index i = 0; i < count; ++i) best = kernels::greater(best, term(i));
    return best;
  }

  template <typename Count, typename Emit>
  Index scan(Index items, Count&& count, Emit&& emit) const {
    Index total = 0;
    for (Index i = 0; i < items; ++i) {
      const Index own = count(i);
      emit(i, total);
      total += own;
    }
    return total;
  }

 private:
  Index index_;
  Index used_ = 0;
  alignas(16) std::array<std::byte, kSharedBytes> shared_;
};

}  // namespace verglas::device
