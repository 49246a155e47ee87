// The framing of the worker protocol: see docs/worker-protocol.md.
#pragma once

#include <array>
#include <chrono>
#include <cstdint>
#include <optional>
#include <string>
#include <string_view>

namespace kernfuzz {

inline constexpr int kProtocolVersion = 3;
/// The descriptors that a worker is started with.
inline constexpr int kSocketFd = 3;
inline constexpr int kArenaFd = 4;

/// NaNs in FP16 and BF16, and in FP32 when repeated. One fills outputs; the other fills scratch
/// memory and the gaps in inputs, so that reading those is not mistaken for not writing.
inline constexpr uint16_t kOutputPoison = 0x7fe5;
inline constexpr uint16_t kGapPoison = 0x7fd3;
/// A large number in each of them, for code that would swallow a NaN: max(NaN, x) is often x.
inline constexpr uint16_t kFinitePoison = 0x7149;

inline constexpr std::string_view kResetFrame = "reset";

/// The start of a request.
struct WireCall {
  int64_t json_bytes = 0;
  int64_t slots = 0;
  int64_t queued_at = 0;  ///< Where the pages of its tensors wait; 0 if they are in their slots.
};

/// One tensor of a request. These follow its JSON, and spare each call most of the parsing. An
/// output that is written in place has the position, pages, shape and strides of its input.
struct WireSlot {
  std::array<char, 24> name{};  ///< It ends with a zero.
  std::array<char, 8> dtype{};  ///< Padded with zeros, if it is shorter.
  int64_t is_output = 0;
  int64_t sparse = 0;    ///< Its gaps are too large to copy.
  int64_t position = 0;  ///< In bytes, as are the pages.
  int64_t first_page = 0;
  int64_t end_of_pages = 0;
  int64_t rank = 0;
  std::array<int64_t, 8> shape{};
  std::array<int64_t, 8> strides{};  ///< In elements.
};

/// The start of the arena.
struct ArenaHeader {
  int64_t fault_position = 0;  ///< A worker that faults inside the arena leaves the place here.
  int64_t traced = 0;          ///< 1 if the worker has left a `Trace` of the call.
  int64_t first_of_kind = 0;  ///< 1 if the call is like no earlier one, and so may have to compile.
  int64_t finished = 0;       ///< Calls of this batch that went well, and so had no reply.
};

/// What an instrumented plugin did in one call.
struct Trace {
  static constexpr size_t kCounters = 1U << 14U;
  static constexpr size_t kComparisons = 512;

  struct Comparison {
    int64_t constant = 0;  ///< 0 in an unused entry.
    int64_t value = 0;
  };

  std::array<uint8_t, kCounters> counters{};  ///< How often each edge of its code was taken.
  /// Some constants in its code, each with a value that was compared to it and differed.
  std::array<Comparison, kComparisons> comparisons{};
};

inline constexpr size_t kTracePosition = 256;
inline constexpr size_t kHeaderBytes = kTracePosition + sizeof(Trace);
/// The queue, where the tensors of a batch wait. A kernel's own view of it is all guard pages.
inline constexpr int64_t kQueueStart = int64_t{1} << 16;
inline constexpr int64_t kQueueEnd = int64_t{1} << 21;
/// After this a worker replies, and leaves the rest of a batch. So time-outs and the watch on
/// memory see a slow or greedy call as they would alone.
inline constexpr std::chrono::milliseconds kLongestBatch{10};

/// Sends a 32-bit little-endian length and then the bytes. False if the other side has gone.
bool send_frame(int fd, std::string_view bytes);
/// Blocks for a whole frame. Empty if the other side has gone.
std::optional<std::string> receive_frame(int fd);

/// Owns a file descriptor.
class Descriptor {
 public:
  Descriptor() = default;
  /// Takes the result of the system call `what`, and throws if that failed.
  Descriptor(int fd, const char* what);
  Descriptor(Descriptor&& other) noexcept : fd_(other.fd_) { other.fd_ = -1; }
  Descriptor& operator=(Descriptor&& other) noexcept;
  Descriptor(const Descriptor&) = delete;
  Descriptor& operator=(const Descriptor&) = delete;
  ~Descriptor();

  int get() const { return fd_; }

 private:
  int fd_ = -1;
};

/// A shared mapping of the start of a file.
class Mapping {
 public:
  Mapping() = default;
  Mapping(const Mapping&) = delete;
  Mapping& operator=(const Mapping&) = delete;
  ~Mapping();

  /// Does nothing if the mapping has this size already. If it throws, nothing is mapped.
  void map(int fd, size_t bytes);
  char* data() const { return data_; }
  size_t size() const { return size_; }

 private:
  char* data_ = nullptr;
  size_t size_ = 0;
};

}  // namespace kernfuzz
