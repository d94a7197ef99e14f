#include "gpu/disk_cache.h"

#include <sys/resource.h>

#include <csignal>
#include <fstream>
#include <functional>
#include <thread>

#include "gpu/support.h"

namespace pumice::gpu::test {
namespace {

namespace fs = std::filesystem;

Digest numbered_key(int number) { return digest({std::to_string(number)}); }

TEST(DiskCache, ReturnsOnlyWhatTheSameIdentityStored) {
  const TemporaryFolder folder;
  DiskCache(folder.path(), "driver 1").store(numbered_key(0), "value");
  EXPECT_EQ(DiskCache(folder.path(), "driver 1").load(numbered_key(0)), "value");
  EXPECT_EQ(DiskCache(folder.path(), "driver 1").load(numbered_key(1)), std::nullopt);
  EXPECT_EQ(DiskCache(folder.path(), "driver 2").load(numbered_key(0)), std::nullopt);
  EXPECT_NE(digest({"ab", "c"}), digest({"a", "bc"}));
}

TEST(DiskCache, DamageIsAMissAndIsRepaired) {
  const std::function<void(const fs::path&)> damages[] = {
      [](const fs::path& file) { fs::resize_file(file, 0); },
      [](const fs::path& file) { fs::resize_file(file, fs::file_size(file) - 1); },
      [](const fs::path& file) { fs::resize_file(file, 1 << 30); },
      [](const fs::path& file) { std::fstream(file).seekp(18).put('!'); },
      [](const fs::path& file) { fs::remove_all(file.parent_path()); },
  };
  for (const auto& damage : damages) {
    const TemporaryFolder folder;
    const DiskCache cache(folder.path(), "");
    cache.store(numbered_key(0), "value");
    damage(folder.files().at(0));
    EXPECT_EQ(cache.load(numbered_key(0)), std::nullopt);
    cache.store(numbered_key(0), "value");
    EXPECT_EQ(cache.load(numbered_key(0)), "value");
  }
}

TEST(DiskCache, IsPrivateOrUnused) {
  const TemporaryFolder folder;
  EXPECT_TRUE(DiskCache(folder.path(), "").enabled());
  EXPECT_EQ(fs::status(folder.path() / "kernels").permissions(), fs::perms::owner_all);
  fs::permissions(folder.path() / "kernels", fs::perms::all);
  EXPECT_FALSE(DiskCache(folder.path(), "").enabled());
}

TEST(DiskCache, AFolderThatCannotBeMadeOnlyMisses) {
  const TemporaryFolder folder;
  std::ofstream(folder.path() / "file") << "in the way";
  const DiskCache cache(folder.path() / "file", "");
  cache.store(numbered_key(0), "value");
  EXPECT_EQ(cache.load(numbered_key(0)), std::nullopt);
}

TEST(DiskCache, AFailedWriteKeepsTheOldEntryAndLeavesNoFile) {
  const TemporaryFolder folder;
  const DiskCache cache(folder.path(), "");
  cache.store(numbered_key(0), "old");
  rlimit usual{};
  getrlimit(RLIMIT_FSIZE, &usual);
  const rlimit full = {100, usual.rlim_max};
  const auto handler = std::signal(SIGXFSZ, SIG_IGN);
  setrlimit(RLIMIT_FSIZE, &full);
  cache.store(numbered_key(0), std::string(1000, 'x'));
  setrlimit(RLIMIT_FSIZE, &usual);
  std::signal(SIGXFSZ, handler);
  EXPECT_EQ(cache.load(numbered_key(0)), "old");
  EXPECT_EQ(folder.files().size(), 1);
}

TEST(DiskCache, StaysWithinItsSizeAndKeepsWhatIsUsed) {
  constexpr int kLimit = 200'000;
  const TemporaryFolder folder;
  const DiskCache cache(folder.path(), "", kLimit);
  const std::string value(1000, 'x');
  for (int number = 0; number < 600; ++number) {
    cache.store(numbered_key(number), value);
    ASSERT_EQ(cache.load(numbered_key(0)), value) << number;
  }
  std::uintmax_t total = 0;
  for (const fs::path& file : folder.files()) total += fs::file_size(file);
  EXPECT_LE(total, kLimit);
  EXPECT_GT(total, kLimit / 2);
}

TEST(DiskCache, ConcurrentUsersSeeWholeEntries) {
  const TemporaryFolder folder;
  std::vector<std::jthread> users;
  for (const char letter : {'a', 'b', 'c'}) {
    users.emplace_back([&folder, letter] {
      const DiskCache cache(folder.path(), "");
      for (int round = 0; round < 50; ++round) {
        cache.store(numbered_key(0), std::string(50'000, letter));
        const std::string seen = cache.load(numbered_key(0)).value_or("missing");
        EXPECT_TRUE(seen == std::string(50'000, seen[0]));
      }
    });
  }
  users.clear();
  EXPECT_EQ(folder.files().size(), 1);
}

TEST(DiskCache, SparesASecondDeviceAllCompilingUntilItIsDamaged) {
  const TemporaryFolder folder;
  const auto shaders_compiled = [&] {
    const Device device({.tier = Tier::Full, .cache_directory = folder.path()});
    EXPECT_EQ(device.capabilities().matrix_units, device_at().capabilities().matrix_units);
    EXPECT_EQ(run_on(device, Pipeline(device, int_shader("data[i] += 1;")), {1}), std::vector{2});
    return device.usage().shaders_compiled;
  };
  const std::int64_t cold = shaders_compiled();
  EXPECT_GT(cold, 0);
  EXPECT_EQ(shaders_compiled(), 0);
  for (const fs::path& file : folder.files()) std::fstream(file).write("damage", 6);
  EXPECT_EQ(shaders_compiled(), cold);
}

}  // namespace
}  // namespace pumice::gpu::test
