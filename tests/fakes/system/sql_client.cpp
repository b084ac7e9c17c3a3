// `sql_client FILE` starts to read a database as a user's script would, and stops itself in the middle of that.
#include <sqlite3.h>

#include <csignal>

int main(int argc, char** argv) {
  sqlite3* database = nullptr;
  if (argc != 2 || sqlite3_open(argv[1], &database) != SQLITE_OK ||
      sqlite3_exec(database, "BEGIN; SELECT count(*) FROM passes", nullptr, nullptr, nullptr) != SQLITE_OK)
    return 1;
  std::raise(SIGSTOP);
  return sqlite3_close(database);
}
