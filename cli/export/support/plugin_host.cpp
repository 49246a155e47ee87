// For a test that calls a plugin.
#include <dlfcn.h>
#include <gtest/gtest.h>
#include <kernfuzz/abi.h>
#include <unistd.h>

#include <algorithm>
#include <cmath>
#include <cstdlib>
#include <cstring>
#include <deque>
#include <map>
#include <stdexcept>
#include <string>
#include <vector>

// An exported test has its own definitions of these.
using Values = std::vector<double>;
extern const char* const kTarget;
extern const unsigned kTimeoutSeconds;
void* load_library();
extern const DLDevice kDevice;
char* allocate(int64_t& size, bool guard_after);
void read_memory(void* copy, const void* address, size_t size);

// == plugin_host
// From here to the tests: the host's side of the C interface in kernfuzz/abi.h.
using Shape = std::vector<int64_t>;
using Results = std::map<std::string, Values>;
constexpr DLDataType FP32{kDLFloat, 32, 1}, FP16{kDLFloat, 16, 1}, BF16{kDLBfloat, 16, 1};
constexpr DLDataType BOOL{KERNFUZZ_DL_BOOL, 8, 1};
[[maybe_unused]] constexpr DLDataType INT32{kDLInt, 32, 1}, INT8{kDLInt, 8, 1};
constexpr DLDataType FP8_E4M3{KERNFUZZ_DL_FP8_E4M3, 8, 1}, FP8_E5M2{KERNFUZZ_DL_FP8_E5M2, 8, 1};
constexpr DLDataType FP8_E8M0{KERNFUZZ_DL_FP8_E8M0, 8, 1}, FP4_E2M1{KERNFUZZ_DL_FP4_E2M1, 4, 1};

struct Refusal : std::runtime_error {
  using std::runtime_error::runtime_error;
};

// The value of a code of a small format, whose least number is 2^least.
double small_float(uint32_t code, int bits, int fraction_bits, int least) {
  const int magnitude = code & ((1 << (bits - 1)) - 1);
  const int binade = std::max((magnitude >> fraction_bits) - 1, 0);
  const double sign = code >> (bits - 1) ? -1 : 1;
  return sign * std::ldexp(magnitude - (binade << fraction_bits), binade + least);
}

double decode(DLDataType type, uint32_t bits) {
  if (type.code == kDLInt) return type.bits == 8 ? int8_t(bits) : int32_t(bits);
  if (type.code == BOOL.code) return bits != 0;
  if (type.code == FP4_E2M1.code) return small_float(bits, 4, 1, -1);
  if (type.code == FP8_E8M0.code) return bits == 255 ? NAN : std::ldexp(1, int(bits) - 127);
  if (type.code == FP8_E4M3.code) return (bits & 127) == 127 ? NAN : small_float(bits, 8, 3, -9);
  if (type.code == FP8_E5M2.code) return decode(FP16, bits << 8);
  if (type.bits == FP32.bits || type.code == BF16.code) {
    bits <<= 32 - type.bits;
    float single = 0;
    std::memcpy(&single, &bits, sizeof(bits));
    return single;
  }
  const double value = small_float(bits, 16, 10, -24);
  if (std::abs(value) > 65536) return NAN;
  return std::abs(value) == 65536 ? value * INFINITY : value;
}

// Every input is exact in its dtype. FP16's exponent bias is 112 less than FP32's.
uint32_t encode(DLDataType type, double value) {
  if (type.code == kDLInt || type.code == BOOL.code) return static_cast<int32_t>(value);
  if (type.bits == 8) {
    for (uint32_t code = 0; code < 256; ++code) {
      if (decode(type, code) == value) return code;
    }
    return 0x7f;  // NaN
  }
  const float single = static_cast<float>(value);
  uint32_t bits = 0;
  std::memcpy(&bits, &single, sizeof(bits));
  if (type.bits == FP32.bits || type.code != FP16.code) return bits >> (32 - type.bits);
  const uint32_t sign = bits >> 16 & 0x8000;
  if (!std::isfinite(value)) return sign | (std::isnan(value) ? 0x7e00 : 0x7c00);
  if (std::abs(value) < 0x1p-14) return sign | static_cast<uint32_t>(std::abs(value) * 0x1p24);
  return sign | (((bits & 0x7fffffff) >> 13) - (112 << 10));
}

Shape contiguous(const Shape& shape) {
  Shape strides(shape.size(), 1);
  for (size_t dim = shape.size(); dim-- > 1;) {
    strides[dim - 1] = strides[dim] * std::max<int64_t>(shape[dim], 1);
  }
  return strides;
}

std::vector<char*> addresses(const DLTensor& tensor) {
  const Shape usual = contiguous(Shape(tensor.shape, tensor.shape + tensor.ndim));
  std::vector<char*> all{static_cast<char*>(tensor.data) + tensor.byte_offset};
  for (int dim = 0; dim < tensor.ndim; ++dim) {
    const int64_t step =
        (tensor.strides ? tensor.strides[dim] : usual[dim]) * tensor.dtype.bits / 8;
    std::vector<char*> inner;
    for (char* outer : all) {
      for (int64_t i = 0; i < tensor.shape[dim]; ++i) inner.push_back(outer + i * step);
    }
    all = inner;
  }
  return all;
}

Values values_in(const DLTensor& tensor) {
  Values values;
  if (tensor.dtype.bits == 4) {  // it is contiguous, and the first of a pair has the low bits
    std::vector<uint8_t> bytes(addresses(tensor).size() / 2);
    read_memory(bytes.data(), tensor.data, bytes.size());
    for (size_t i = 0; i < 2 * bytes.size(); ++i)
      values.push_back(decode(tensor.dtype, bytes[i / 2] >> i % 2 * 4 & 15));
    return values;
  }
  for (const char* address : addresses(tensor)) {
    uint32_t bits = 0;
    read_memory(&bits, address, tensor.dtype.bits / 8);
    values.push_back(decode(tensor.dtype, bits));
  }
  return values;
}

// A tensor in poisoned memory. One with no values is for the kernel to fill.
struct Buffer {
  std::string name;
  DLDataType dtype;
  Shape shape;
  Values values = {};
  Shape strides = {};
  int64_t offset = 0;

  DLTensor tensor = {nullptr, {kDLCPU, 0}, 0, {}, nullptr, nullptr, 0};
  char *start = nullptr, *end = nullptr;
  int64_t size = 0;
  bool overwritten = false;  // an input that is an output too
  std::string before = {};

  void place(uint16_t poison, bool guard_after) {
    const int64_t width = (dtype.bits + 7) / 8;
    if (strides.empty()) strides = contiguous(shape);
    int64_t count = 1, last = 0;
    for (size_t dim = 0; dim < shape.size(); ++dim) {
      count *= shape[dim];
      last += (shape[dim] - 1) * strides[dim];
    }
    size = count == 0 ? 0 : (last + 1) * dtype.bits / 8;
    int64_t room = offset * width + size;
    start = allocate(room, guard_after);
    char* first = start + (guard_after ? room - size : offset * width);
    tensor = {first, kDevice, int(shape.size()), dtype, shape.data(), strides.data(), 0};
    // Gaps of gigabytes are neither poisoned nor watched.
    end = size - count * width <= 1 << 26 ? start + room : start;
    std::fill_n(reinterpret_cast<uint16_t*>(start), (end - start) / 2, poison);
    const std::vector<char*> places = values.empty() ? std::vector<char*>() : addresses(tensor);
    for (size_t i = 0; i < values.size(); ++i) {
      const uint32_t bits = encode(dtype, values[i]);
      std::memcpy(places.at(i), &bits, width);
    }
    before = watched();
  }

  std::string watched() const {
    char* first = static_cast<char*>(tensor.data);
    if (start == end) return "";
    if (values.empty()) return std::string(start, first) + std::string(first + size, end);
    std::string bytes(start, end);
    for (char* element : overwritten ? addresses(tensor) : std::vector<char*>()) {
      std::memset(&bytes[element - start], 0, dtype.bits / 8);
    }
    return bytes;
  }
};

// An input that is handed over in the memory of one, with a shape and strides of its own.
struct View {
  std::string name, of;
  Shape shape, strides;
  DLTensor tensor = {nullptr, {kDLCPU, 0}, 0, {}, nullptr, nullptr, 0};
};

struct Call {
  std::deque<Buffer> inputs, outputs;
  std::map<std::string, double> numbers;
  std::map<std::string, std::string> texts;
  std::map<std::string, std::string> in_place =
      {};  // from an output to the input that it overwrites
  bool guard_after = false;
  uint16_t poison = 0x7fd3;  // NaN in every dtype
  std::deque<View> views = {};

  std::deque<Buffer> scratch = {};
  Results results = {};
  std::string message = {};
};

Call& host(const kernfuzz_call* call) { return *static_cast<Call*>(call->host); }

const DLTensor* find(const std::deque<Buffer>& buffers, const std::string& name) {
  for (const Buffer& buffer : buffers) {
    if (buffer.name == name) return &buffer.tensor;
  }
  return nullptr;
}

const DLTensor* find_input(Call& self, const std::string& name) {
  for (View& view : self.views) {
    if (view.name != name) continue;
    view.tensor = *find(self.inputs, view.of);
    view.tensor.shape = view.shape.data();
    view.tensor.strides = view.strides.data();
    return &view.tensor;
  }
  return find(self.inputs, name);
}

const DLTensor* find_output(const Call& self, const std::string& name) {
  return self.in_place.count(name) ? find(self.inputs, self.in_place.at(name))
                                   : find(self.outputs, name);
}

const kernfuzz_target& load_target() {
  static void* const library = load_library();
  if (library == nullptr) throw std::runtime_error(dlerror());
  const auto get =
      reinterpret_cast<decltype(&kernfuzz_get_target)>(dlsym(library, "kernfuzz_get_target"));
  const std::string name = getenv("KERNFUZZ_TARGET") ? getenv("KERNFUZZ_TARGET") : kTarget;
  for (size_t index = 0; get != nullptr && get(index) != nullptr; ++index) {
    if (get(index)->name == name) return *get(index);
  }
  throw std::runtime_error("the library has no target " + name);
}

// Returns the values of the outputs and extras.
Results run(Call self) {
  using C = const kernfuzz_call*;
  for (Buffer& buffer : self.inputs) {
    for (const auto& entry : self.in_place) buffer.overwritten |= entry.second == buffer.name;
  }
  for (auto* buffers : {&self.inputs, &self.outputs}) {
    for (Buffer& buffer : *buffers) buffer.place(self.poison, self.guard_after);
  }
  kernfuzz_call call{};  // NOLINT(bugprone-invalid-enum-default-initialization)
  call.size = sizeof(call);
  call.device = kDevice;
  call.host = &self;
  call.input = [](C c, const char* name) { return find_input(host(c), name); };
  call.output = [](C c, const char* name) { return find_output(host(c), name); };
  call.number = [](C c, const char* name) -> double {
    return host(c).numbers.count(name) ? host(c).numbers[name] : NAN;
  };
  call.text = [](C c, const char* name) {
    return host(c).texts.count(name) ? host(c).texts[name].c_str() : nullptr;
  };
  call.scratch = [](C c, size_t bytes) {
    host(c).scratch.push_back({"scratch memory", BOOL, {int64_t(bytes)}});
    host(c).scratch.back().place(host(c).poison, false);
    return host(c).scratch.back().tensor.data;
  };
  call.report = [](C c, const char* name, const DLTensor* t) {
    host(c).results[name] = values_in(*t);
  };
  call.explain = [](C c, const char* message) { host(c).message = message; };

  const kernfuzz_target& target = load_target();
  alarm(kTimeoutSeconds);
  const int status = target.run(&call, target.state);
  if (status != KERNFUZZ_REFUSED) read_memory(nullptr, nullptr, 0);  // a GPU first finishes
  alarm(0);
  if (status == KERNFUZZ_REFUSED) throw Refusal(self.message);
  if (status != KERNFUZZ_OK) throw std::runtime_error("the kernel failed: " + self.message);
  for (auto* buffers : {&self.inputs, &self.outputs, &self.scratch}) {
    for (const Buffer& buffer : *buffers) {
      EXPECT_TRUE(buffer.watched() == buffer.before)
          << "the kernel wrote where it must not, in or beside " << buffer.name;
    }
  }
  for (const Buffer& output : self.outputs) self.results[output.name] = values_in(output.tensor);
  for (const auto& [output, input] : self.in_place) {
    self.results[output] = values_in(*find(self.inputs, input));
  }
  return self.results;
}
