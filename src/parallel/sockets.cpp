#include "parallel/sockets.hpp"

#include <sys/socket.h>
#include <unistd.h>

#include <cerrno>
#include <cstdlib>

namespace caffe {
namespace {

// Calls `call(offset, bytes left)` until all bytes have been transferred.
template <class Call>
void transfer(std::size_t size, const Call& call) {
  for (std::size_t done = 0; done < size;) {
    const ssize_t moved = call(done, size - done);
    if (moved > 0) {
      done += moved;
    } else if (moved == 0 || errno != EINTR) {
      pause();
    }
  }
}

void send_bytes(int socket, const void* bytes, std::size_t size) {
  transfer(size, [&](std::size_t done, std::size_t left) {
    return send(socket, static_cast<const char*>(bytes) + done, left, MSG_NOSIGNAL);
  });
}

void receive_bytes(int socket, void* bytes, std::size_t size) {
  transfer(size, [&](std::size_t done, std::size_t left) {
    return recv(socket, static_cast<char*>(bytes) + done, left, 0);
  });
}

void send_message(int socket, const std::string& message) {
  const std::size_t size = message.size();
  send_bytes(socket, &size, sizeof size);
  send_bytes(socket, message.data(), size);
}

std::string receive_message(int socket) {
  std::size_t size = 0;
  receive_bytes(socket, &size, sizeof size);
  std::string message(size, '\0');
  receive_bytes(socket, message.data(), size);
  return message;
}

template <class Number>
void add_from(int socket, const Tensor& total) {
  std::vector<Number> terms(total.count());
  receive_bytes(socket, terms.data(), total.bytes());
  for (std::size_t i = 0; i < terms.size(); ++i) total.data<Number>()[i] += terms[i];
}

}  // namespace

std::vector<std::string> SocketCollective::all_gather(const std::string& bytes) {
  std::vector<std::string> all(shard.ranks);
  if (shard.rank > 0) {
    send_message(sockets_[0], bytes);
    for (std::string& part : all) part = receive_message(sockets_[0]);
    return all;
  }
  all[0] = bytes;
  for (std::size_t i = 0; i < sockets_.size(); ++i) all[i + 1] = receive_message(sockets_[i]);
  for (const int socket : sockets_) {
    for (const std::string& part : all) send_message(socket, part);
  }
  return all;
}

void SocketCollective::start_all_reduce(const Tensor& tensor) {
  if (shard.rank > 0) {
    send_bytes(sockets_[0], tensor.address, tensor.bytes());
    receive_bytes(sockets_[0], tensor.address, tensor.bytes());
    return;
  }
  for (const int socket : sockets_)
    (tensor.element == Element::kFloat64 ? add_from<double> : add_from<float>)(socket, tensor);
  for (const int socket : sockets_) send_bytes(socket, tensor.address, tensor.bytes());
}

void SocketCollective::abort() { std::_Exit(1); }

}  // namespace caffe
