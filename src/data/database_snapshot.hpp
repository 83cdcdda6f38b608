#pragma once

#include <atomic>
#include <functional>
#include <vector>

#include "core/host_device.hpp"
#include "data/reader_slot.hpp"

namespace caffe {

/// One commit of an LMDB, mapped into memory.
class DatabaseSnapshot {
 public:
  struct Entry {
    std::string_view key, value;
  };

  /// Fails if the file is empty, cut short or damaged. Messages call it `name`.
  static std::unique_ptr<DatabaseSnapshot> open(const std::string& file, const std::string& name);

  /// Whether writers know of this snapshot, and so leave its pages alone.
  bool is_protected() const { return slot_.is_held(); }

  /// Calls `work` with a value. Returns false, and drops any exception, if a writer may have reused
  /// its pages meanwhile. Fails if the file has been cut short.
  bool try_visit(Index i, const std::function<void(std::string_view)>& work) const;

  std::vector<Entry> entries;  ///< in key order

 private:
  DatabaseSnapshot(const std::string& file, std::string name);
  std::vector<Entry> list(unsigned table, std::size_t file_bytes) const;
  std::string_view last_in_file(const std::vector<Entry>& listed) const;
  bool is_intact() const;

  std::string name_;
  ReaderSlot slot_;
  std::unique_ptr<MDB_env, CloseLmdb> environment_;
  std::unique_ptr<MDB_txn, CloseLmdb> transaction_;
  // The last bytes in use, and what they should be. A cut within a page raises no signal.
  std::string_view tail_;
  std::string expected_tail_;
  mutable std::atomic<bool> bus_error_ = false;
};

}  // namespace caffe
