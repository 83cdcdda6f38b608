// Databases that other programs write, before and while we read them.
#include <lmdb.h>
#include <sys/wait.h>
#include <unistd.h>

#include "data/database_writer.hpp"
#include "data/record_image.hpp"
#include "data/sample.hpp"
#include "data/sources.hpp"
#include "support/support.hpp"

namespace caffe::testing {
namespace {

class ChangingDatabase : public InFolder {
 protected:
  static constexpr int kRecords = 200;

  /// Writes with LMDB itself, which makes a lock file unless it is told not to.
  class Writer {
   public:
    explicit Writer(unsigned flags = 0) {
      fs::create_directory("db");
      mdb_env_set_mapsize(environment_.get(), 1 << 26);
      check_lmdb(mdb_env_open(environment_.get(), "db", flags | MDB_NOSYNC, 0666), "open", "db");
    }

    /// Puts and then deletes, in one commit.
    void commit(int first, int step, int count, int label, int deleted = 0) const {
      MDB_txn* transaction = nullptr;
      MDB_dbi table = 0;
      check_lmdb(mdb_txn_begin(environment_.get(), nullptr, 0, &transaction), "write", "db");
      mdb_dbi_open(transaction, nullptr, 0, &table);
      for (int i = 0; i < count + deleted; ++i) {
        const int number = first + step * (i < count ? i : 2 * count - 1 - i);
        std::string key = concat(100000 + number);
        std::string value =
            serialize_record({1, 8, 8, label, false, std::string(64, grey(number))});
        MDB_val k{key.size(), key.data()};
        MDB_val v{value.size(), value.data()};
        check_lmdb(i < count ? mdb_put(transaction, table, &k, &v, 0)
                             : mdb_del(transaction, table, &k, nullptr),
                   "write", "db");
      }
      check_lmdb(mdb_txn_commit(transaction), "write", "db");
    }

    /// Enough commits to reuse every page that no reader protects.
    void add_between() const {
      for (int offset = 1; offset < 7; ++offset) commit(offset, 10, kRecords, 2);
    }

    bool lacks_last_pages() const {
      MDB_envinfo info;
      mdb_env_info(environment_.get(), &info);
      return fs::file_size("db/data.mdb") <= info.me_last_pgno * getpagesize();
    }

   private:
    std::unique_ptr<MDB_env, CloseLmdb> environment_ = new_environment("db");
  };

  static char grey(Index number) { return static_cast<char>(number % 127); }

  static SourcePointer create(unsigned flags = 0) {
    Writer(flags).commit(0, 10, kRecords, 1);
    return open_database("db", Pixels::kAsStored);
  }

  static void expect_first_records(const Source& source, Index count = kRecords) {
    ASSERT_EQ(source.size(), count);
    for (Index i = 0; i < count; ++i) {
      const Sample sample = source.load(i);
      ASSERT_EQ(sample.label, 1) << i;
      ASSERT_EQ(cv::countNonZero(sample.image != grey(10 * i)), 0) << i;
    }
  }
};

TEST_F(ChangingDatabase, AReaderKeepsItsRecordsWhileOthersComeAndGo) {
  SourcePointer source = create();
  open_database("db", Pixels::kAsStored);
  if (fork() == 0) {
    open_database("db", Pixels::kAsStored);
    source.reset();
    _exit(0);
  }
  wait(nullptr);
  const Writer writer;
  writer.commit(0, 10, kRecords, 2);
  writer.add_between();
  expect_first_records(*source);
  EXPECT_EQ(open_database("db", Pixels::kAsStored)->size(), 7 * kRecords);
}

TEST_F(ChangingDatabase, RecordsAreFoundAgainIfTheLockFileComesLater) {
  const SourcePointer source = create(MDB_NOLOCK);
  const StoredSample unread = source->open(5);
  EXPECT_FALSE(fs::exists("db/lock.mdb"));
  Writer().add_between();
  EXPECT_EQ(unread.read().image.at<char>(0), grey(50));
  expect_first_records(*source);
}

TEST_F(ChangingDatabase, ALostKeyIsAnError) {
  const SourcePointer source = create(MDB_NOLOCK);
  Writer().add_between();
  Writer().commit(30, 1, 1, 2, 1);
  EXPECT_THAT(error_of([&] { source->load(0); }), HasSubstr("lost the key \"100030\""));
}

TEST_F(ChangingDatabase, AChangeWithoutALockFileIsAnError) {
  const SourcePointer source = create(MDB_NOLOCK);
  Writer(MDB_NOLOCK).add_between();
  EXPECT_THAT(error_of([&] { source->load(0); }), HasSubstr("changed while in use"));
}

TEST_F(ChangingDatabase, ACutAtAnyMomentIsAnError) {
  for (const int pages_lost : {0, 2, 1000}) {
    fs::remove_all("db");
    const SourcePointer source = create();
    const StoredSample unread = source->open(kRecords - 1);
    const auto size = static_cast<int>(fs::file_size("db/data.mdb"));
    fs::resize_file("db/data.mdb", std::max(size - 100 - pages_lost * getpagesize(), 0));
    EXPECT_THAT(error_of([&] { unread.read(); }), HasSubstr("db was cut short"));
    EXPECT_THAT(error_of([&] { source->load(0); }), HasSubstr("db was cut short"));
  }
}

TEST_F(ChangingDatabase, FreedPagesMayBeMissingFromTheEnd) {
  int short_files = 0;
  for (int added = 100; added < 1000; added += 100) {
    fs::remove_all("db");
    const Writer writer;
    for (int i = 0; i < 3; ++i) writer.commit(0, 10, kRecords, 1);
    writer.commit(10 * kRecords, 10, added, 1, added - 5);
    short_files += static_cast<int>(writer.lacks_last_pages());
    expect_first_records(*open_database("db", Pixels::kAsStored), kRecords + 5);
    fs::resize_file("db/data.mdb", 4UL * getpagesize());
    EXPECT_THAT(error_of([] { return Database("db"); }), HasSubstr("db is cut short"));
  }
  EXPECT_GT(short_files, 0);
}

}  // namespace
}  // namespace caffe::testing
