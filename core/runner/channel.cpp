#include "core/runner/channel.hpp"

#include <sys/mman.h>
#include <sys/socket.h>
#include <unistd.h>

#include <cerrno>
#include <system_error>
#include <utility>

namespace kernfuzz {
namespace {

bool receive_exactly(int fd, char* data, size_t size) {
  while (size > 0) {
    const ssize_t count = recv(fd, data, size, 0);
    if (count < 0 && errno == EINTR) continue;
    if (count <= 0) return false;
    data += count;
    size -= count;
  }
  return true;
}

}  // namespace

bool send_frame(int fd, std::string_view bytes) {
  const auto length = static_cast<uint32_t>(bytes.size());
  std::string frame(reinterpret_cast<const char*>(&length), sizeof length);
  frame += bytes;
  for (size_t sent = 0; sent < frame.size();) {
    const ssize_t count = send(fd, &frame[sent], frame.size() - sent, MSG_NOSIGNAL);
    if (count < 0 && errno == EINTR) continue;
    if (count <= 0) return false;
    sent += count;
  }
  return true;
}

std::optional<std::string> receive_frame(int fd) {
  uint32_t length = 0;
  if (!receive_exactly(fd, reinterpret_cast<char*>(&length), sizeof length)) return std::nullopt;
  if (length > (1U << 30U)) return std::nullopt;
  std::string bytes(length, '\0');
  if (!receive_exactly(fd, bytes.data(), length)) return std::nullopt;
  return bytes;
}

Descriptor::Descriptor(int fd, const char* what) : fd_(fd) {
  if (fd < 0) throw std::system_error(errno, std::generic_category(), what);
}

Descriptor& Descriptor::operator=(Descriptor&& other) noexcept {
  std::swap(fd_, other.fd_);
  return *this;
}

Descriptor::~Descriptor() {
  if (fd_ >= 0) close(fd_);
}

Mapping::~Mapping() {
  if (data_ != nullptr) munmap(data_, size_);
}

void Mapping::map(int fd, size_t bytes) {
  if (bytes == size_) return;
  // First, since a limit on address space may leave no room for both.
  if (data_ != nullptr) munmap(std::exchange(data_, nullptr), std::exchange(size_, 0));
  void* address = mmap(nullptr, bytes, PROT_READ | PROT_WRITE, MAP_SHARED, fd, 0);
  if (address == MAP_FAILED) throw std::system_error(errno, std::generic_category(), "mmap");
  data_ = static_cast<char*>(address);
  size_ = bytes;
}

}  // namespace kernfuzz
