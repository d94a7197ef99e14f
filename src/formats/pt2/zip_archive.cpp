#include "formats/pt2/zip_archive.h"

#include <miniz.h>

#include <utility>

#include "formats/limits.h"
#include "pumice/host_tensor.h"

namespace pumice::formats {

struct ZipArchive::Reader {
  mz_zip_archive zip = {};

  ~Reader() { mz_zip_reader_end(&zip); }

  void check_status(mz_bool succeeded) {
    check(succeeded != 0, "the archive is cut short or damaged: {}",
          mz_zip_get_error_string(mz_zip_peek_last_error(&zip)));
  }

  mz_zip_archive_file_stat stat(unsigned index) {
    mz_zip_archive_file_stat stat;
    check_status(mz_zip_reader_file_stat(&zip, index, &stat));
    return stat;
  }
};

ZipArchive::ZipArchive(Bytes file) : file_(std::move(file)), reader_(std::make_unique<Reader>()) {
  reader_->check_status(mz_zip_reader_init_mem(&reader_->zip, file_.span().data(), file_.size(),
                                               MZ_ZIP_FLAG_DO_NOT_SORT_CENTRAL_DIRECTORY));
  for (unsigned index = 0; index < mz_zip_reader_get_num_files(&reader_->zip); ++index) {
    const std::string name = reader_->stat(index).m_filename;
    entries_.emplace(name.substr(name.find('/') + 1), Entry{index});
  }
}

ZipArchive::~ZipArchive() = default;

std::vector<std::string> ZipArchive::names_starting_with(std::string_view prefix) const {
  std::vector<std::string> names;
  for (auto entry = entries_.lower_bound(prefix); entry != entries_.end() && entry->first.starts_with(prefix);
       ++entry) {
    names.push_back(entry->first);
  }
  return names;
}

Bytes ZipArchive::read(std::string_view name, std::int64_t limit) {
  const auto found = entries_.find(name);
  check(found != entries_.end(), "the archive has no {:?}", name);
  Entry& entry = found->second;
  const mz_zip_archive_file_stat stat = reader_->stat(entry.index);
  if (std::cmp_greater(stat.m_uncomp_size, limit)) {
    fail(ErrorKind::Unsupported, "{:?} is past the limit of {} bytes", name, limit);
  }
  if (entry.bytes) return *entry.bytes;
  check(stat.m_is_encrypted == 0, "{:?} is encrypted", name);

  if (stat.m_method == 0) {
    constexpr std::uint64_t kHeaderBytes = 30;
    const Bytes local = file_.from(stat.m_local_header_ofs, "an entry");
    const std::uint64_t start =
        kHeaderBytes + local.read<std::uint16_t>(26, "an entry") + local.read<std::uint16_t>(28, "an entry");
    return entry.bytes.emplace(local.slice(start, stat.m_uncomp_size, "an entry"));
  }

  constexpr std::uint64_t kBestDeflateRatio = 1032;
  check(stat.m_uncomp_size / kBestDeflateRatio <= file_.size(), "the length of {:?} is damaged", name);
  unpacked_bytes_ += stat.m_uncomp_size;
  if (std::cmp_greater(unpacked_bytes_, kMaxUnpackedBytes)) {
    fail(ErrorKind::Unsupported, "compressed entries are past the limit of {} bytes; store them uncompressed",
         kMaxUnpackedBytes);
  }
  const auto unpacked =
      std::make_shared<HostTensor>(DType::UInt8, Sizes{static_cast<std::int64_t>(stat.m_uncomp_size)});
  reader_->check_status(mz_zip_reader_extract_to_mem(&reader_->zip, entry.index, unpacked->bytes().data(),
                                                     unpacked->bytes().size(), 0));
  return entry.bytes.emplace(unpacked->bytes(), unpacked);
}

}  // namespace pumice::formats
