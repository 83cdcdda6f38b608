#pragma once

#include "data/lmdb.hpp"

namespace caffe {

/// An entry in an LMDB's table of readers. While it is held, no writer reuses a page of the present
/// commit or of a later one.
class ReaderSlot {
 public:
  /// Takes none unless the data file has a lock file that can be written, with room in its table.
  explicit ReaderSlot(const std::string& data_file);
  ReaderSlot(const ReaderSlot&) = delete;
  ReaderSlot& operator=(const ReaderSlot&) = delete;
  ~ReaderSlot();

  /// A slot can be lost: when other code in this process closes the database, LMDB frees them all.
  bool is_held() const;

 private:
  class Table;
  std::shared_ptr<Table> table_;
  std::unique_ptr<MDB_txn, CloseLmdb> transaction_;
};

}  // namespace caffe
