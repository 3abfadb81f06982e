// Plays ten seconds of a tone through the amplifier, in blocks of random sizes as a host would.
// Usage: amp [WEIGHTS HIDDEN_SIZE]   (random weights by default)
#include <chrono>
#include <iostream>
#include <numbers>
#include <random>
#include <string>

#include "examples/amp/amp.h"
#include "revenant/nn/load.h"

int main(int argc, char** argv) try {
  constexpr int64_t kSampleRate = 48000;
  constexpr int64_t kSeconds = 10;
  constexpr size_t kMaxBlockSize = 512;
  if (argc != 1 && argc != 3) {
    std::cerr << "usage: amp [WEIGHTS HIDDEN_SIZE]\n";
    return 2;
  }
  amp::Network network(argc == 3 ? std::stoi(argv[2]) : 32);
  if (argc == 3) revenant::nn::load(network, argv[1]);
  amp::Processor processor(network, kMaxBlockSize);

  std::vector<float> signal =
      sin(revenant::arange(kSeconds * kSampleRate) * (2 * std::numbers::pi * 110 / kSampleRate))
          .to_vector<float>();
  std::minstd_rand host(std::random_device{}());
  const auto start = std::chrono::steady_clock::now();
  for (std::span<float> rest = signal; !rest.empty();) {
    const size_t size = std::min(host() % (kMaxBlockSize + 1), rest.size());
    processor.process(rest.first(size));
    rest = rest.subspan(size);
  }
  const std::chrono::duration<double> taken = std::chrono::steady_clock::now() - start;
  std::cout << kSeconds << " s of audio took " << taken.count() << " s\n";
} catch (const std::exception& error) {
  std::cerr << "amp: " << error.what() << '\n';
  return 1;
}
