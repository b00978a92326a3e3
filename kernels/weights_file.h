// Reads the file that bearing_edge/runtime/cuda/weights_file.py writes.
#pragma once

#include <cstdint>
#include <cstring>
#include <fstream>
#include <stdexcept>
#include <string>
#include <vector>

#include "geometry.h"

namespace bearing_edge {

struct WeightsFile {
  struct Header {
    char magic[8];
    std::uint32_t version, checksum;  // Adler-32 of everything after it
    double sample_rate;
    std::int32_t window, classes, standardise, splines, probes, label_bytes;
  } header{};
  std::vector<float> weights, probe_windows, probe_logits;
  std::vector<std::string> labels;

  explicit WeightsFile(const std::string& path) {
    std::ifstream file(path, std::ios::binary);
    if (!file) throw std::runtime_error(path + " can't be opened");
    if (!file.read(reinterpret_cast<char*>(&header), sizeof header) || std::memcmp(header.magic, "BEARINGW", 8)) {
      throw std::runtime_error(path + " is not a bearing-edge weights file");
    }
    if (header.version != 1) throw std::runtime_error(path + " is for another release of this library: export it again");
    const std::runtime_error damaged(path + " is damaged");
    const auto within = [](int value, int low, int high) { return low <= value && value <= high; };
    if (!within(header.window, kWindowStep, kLongestWindow) || header.window % kWindowStep ||
        !within(header.classes, 1, 1000) || !within(header.probes, 1, 1000) || !within(header.label_bytes, 1, 1 << 24)) {
      throw damaged;
    }

    add_to_checksum(&header.sample_rate, sizeof header - offsetof(Header, sample_rate));
    std::vector<char> text;
    read(file, weights, weight_words(header.classes, header.splines));
    read(file, probe_windows, header.probes * header.window);
    read(file, probe_logits, header.probes * header.classes);
    read(file, text, header.label_bytes);
    if (!file || (high_ << 16 | low_) != header.checksum || text.back() != '\0') throw damaged;
    for (std::size_t at = 0; at < text.size(); at += labels.back().size() + 1) labels.emplace_back(&text[at]);
    if (labels.size() != std::size_t(header.classes)) throw damaged;
  }

 private:
  template <class Value>
  void read(std::ifstream& file, std::vector<Value>& values, int count) {
    values.resize(count);
    file.read(reinterpret_cast<char*>(values.data()), count * sizeof(Value));
    add_to_checksum(values.data(), count * sizeof(Value));
  }

  void add_to_checksum(const void* bytes, std::size_t count) {
    for (std::size_t i = 0; i < count; ++i) {
      low_ = (low_ + static_cast<const unsigned char*>(bytes)[i]) % 65521;
      high_ = (high_ + low_) % 65521;
    }
  }

  std::uint32_t low_ = 1, high_ = 0;
};

}  // namespace bearing_edge
