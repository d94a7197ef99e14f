#pragma once

#include <filesystem>
#include <string>
#include <vector>

#include "pumice/tuning.h"

namespace pumice::cli {

/// What the user typed. Each command reads the part that it offers.
struct Arguments {
  std::filesystem::path model;
  std::vector<std::filesystem::path> data_files;
  std::string method;
  std::string device;
  std::string tier;
  std::string precision;
  std::string storage;
  bool json = false;

  std::vector<std::string> inputs;
  bool steps = false;
  std::vector<std::filesystem::path> expected;
  double tolerance = 0;  ///< 0 picks one by the precision.

  std::filesystem::path output;
  double warmup_seconds = 1;
  double seconds = 1;
  std::int64_t runs = 0;  ///< 0 lets `seconds` decide.
  std::filesystem::path trace;
  int variants = TuneOptions().variants;

  bool plan = false;
  std::filesystem::path graph;
  bool check = false;
};

void run_command(const Arguments& arguments);
void bench_command(const Arguments& arguments);
void profile_command(const Arguments& arguments);
void tune_command(const Arguments& arguments);
void inspect_command(const Arguments& arguments);
void devices_command(const Arguments& arguments);

}  // namespace pumice::cli
