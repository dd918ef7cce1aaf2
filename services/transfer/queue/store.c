#include "services/transfer/queue/store.h"

#include <errno.h>
#include <fcntl.h>
#include <sqlite3.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "lib/base/memory.h"
#include "proto/codec.h"

#define APPLICATION_ID 0x46574a53 /* "FWJS" */
#define TEXT_OF(number) #number
#define NUMBER(macro) TEXT_OF(macro)

struct store {
    struct home_path file;
    sqlite3 *db; /* NULL until there is a file */
    bool has_tables;
    struct error refusal; /* why the file is not to be touched, if it has a fault */
};

static const char tables[] =
    "BEGIN;"
    "CREATE TABLE jobs (serial INTEGER PRIMARY KEY, id TEXT NOT NULL,"
    " series TEXT NOT NULL COLLATE NOCASE, ended INTEGER NOT NULL, report BLOB NOT NULL,"
    " UNIQUE (id, series));"
    "CREATE INDEX jobs_by_series ON jobs (ended, series);"
    "CREATE INDEX jobs_by_age ON jobs (ended);"
    "CREATE TABLE schedules (name TEXT PRIMARY KEY COLLATE NOCASE, record BLOB NOT NULL);"
    "PRAGMA application_id = " NUMBER(APPLICATION_ID) ";"
                                                      "PRAGMA user_version = " NUMBER(
                                                          STORE_VERSION) ";"
                                                                         "COMMIT";

static bool refuse_damaged(struct store *store, const char *how, struct error *error)
{
    error_fail(&store->refusal, CAUSE_CORRUPT,
               "the job store %s is damaged (%s), and has been left as it is; restore it or move "
               "it away with its -wal file, then restart the node",
               store->file.path, how);
    *error = store->refusal;
    return false;
}

static bool fail(struct store *store, struct error *error)
{
    int code = sqlite3_errcode(store->db);
    if (code == SQLITE_CORRUPT || code == SQLITE_NOTADB)
        return refuse_damaged(store, sqlite3_errmsg(store->db), error);
    return error_fail(error, code == SQLITE_FULL ? CAUSE_NO_SPACE : CAUSE_IO,
                      "cannot use the job store %s: %s", store->file.path,
                      sqlite3_errmsg(store->db));
}

static bool execute(struct store *store, const char *sql, struct error *error)
{
    return sqlite3_exec(store->db, sql, NULL, NULL, NULL) == SQLITE_OK || fail(store, error);
}

/* A statement, with its parameters ?1 to ?4 in the order of the fields. */
struct query {
    const char *sql;
    const char *text, *series;
    int64_t number;
    struct blob bytes;
    bool (*row)(struct store *store, sqlite3_stmt *row, void *context, struct error *error);
    void *context;
};

static bool run(struct store *store, struct query query, struct error *error)
{
    sqlite3_stmt *statement;
    if (sqlite3_prepare_v2(store->db, query.sql, -1, &statement, NULL) != SQLITE_OK)
        return fail(store, error);
    /* Binding one that the statement lacks does nothing. */
    sqlite3_bind_text(statement, 1, query.text, -1, SQLITE_STATIC);
    sqlite3_bind_text(statement, 2, query.series, -1, SQLITE_STATIC);
    sqlite3_bind_int64(statement, 3, query.number);
    sqlite3_bind_blob64(statement, 4, query.bytes.data, query.bytes.size, SQLITE_STATIC);
    bool ok = true;
    int code = SQLITE_DONE;
    while (ok && (code = sqlite3_step(statement)) == SQLITE_ROW)
        ok = query.row(store, statement, query.context, error);
    ok = ok && (code == SQLITE_DONE || fail(store, error));
    sqlite3_finalize(statement);
    return ok;
}

static bool check_header(struct store *store, sqlite3_stmt *row, void *unused, struct error *error)
{
    (void)unused;
    int application = sqlite3_column_int(row, 0), version = sqlite3_column_int(row, 1);
    store->has_tables = sqlite3_column_int(row, 2) != 0;
    if (store->has_tables && application != APPLICATION_ID)
        return refuse_damaged(store, "it is another program's database", error);
    return version <= STORE_VERSION ||
           error_set(error, FAULT_FAILED,
                     "the job store %s is of version %d, from a later release, and has been left "
                     "as it is; upgrade Fourwire, or move it away and restart the node",
                     store->file.path, version);
}

static bool check_pages(struct store *store, sqlite3_stmt *row, void *unused, struct error *error)
{
    (void)unused;
    const char *verdict = (const char *)sqlite3_column_text(row, 0);
    return (verdict && strcmp(verdict, "ok") == 0) ||
           refuse_damaged(store, "its pages do not agree", error);
}

static void close_file(struct store *store)
{
    if (store->db && store->refusal.fault)
        sqlite3_db_config(store->db, SQLITE_DBCONFIG_NO_CKPT_ON_CLOSE, 1, NULL);
    sqlite3_close(store->db);
    store->db = NULL;
}

/* Transfer alone uses the file. Holding its lock spares the shared memory that a network volume
 * would not give. */
static bool open_file(struct store *store, struct error *error)
{
    static const char header[] = "SELECT *, (SELECT count(*) FROM sqlite_master)"
                                 " FROM pragma_application_id, pragma_user_version";
    bool ok =
        (sqlite3_open_v2(store->file.path, &store->db, SQLITE_OPEN_READWRITE, NULL) == SQLITE_OK ||
         fail(store, error)) &&
        execute(store, "PRAGMA locking_mode = EXCLUSIVE; PRAGMA cache_size = -256", error) &&
        run(store, (struct query){header, .row = check_header}, error) &&
        run(store, (struct query){"PRAGMA quick_check(1)", .row = check_pages}, error);
    return ok;
}

struct store *store_open(const struct home *home)
{
    struct store *store = memory_zeroed(sizeof *store);
    struct error error;
    store->file = home_file(home->state, STORE_FILE);
    bool missing = access(store->file.path, F_OK) < 0 && errno == ENOENT;
    if (!missing && !open_file(store, &error)) {
        store->refusal = error;
        close_file(store);
    }
    return store;
}

void store_close(struct store *store)
{
    close_file(store);
    free(store);
}

bool store_check(const struct store *store, struct error *error)
{
    if (store->refusal.fault)
        *error = store->refusal;
    return !store->refusal.fault;
}

static bool make_file(struct store *store, struct error *error)
{
    int fd = open(store->file.path, O_WRONLY | O_CREAT | O_CLOEXEC, 0600);
    if (fd < 0)
        return error_system(error, "cannot make the job store %s", store->file.path);
    close(fd);
    if (open_file(store, error))
        return true;
    close_file(store);
    return false;
}

/* With a write-ahead log, NORMAL syncs only when the log is folded in, and is never corrupt. */
static bool begin(struct store *store, bool durable, struct error *error)
{
    static const char settings[] = "PRAGMA fullfsync = ON; PRAGMA journal_mode = WAL;"
                                   "PRAGMA wal_autocheckpoint = 256;"
                                   "PRAGMA journal_size_limit = 2097152";
    if (!store_check(store, error) || (!store->db && !make_file(store, error)) ||
        !execute(store, durable ? "PRAGMA synchronous = FULL" : "PRAGMA synchronous = NORMAL",
                 error) ||
        !execute(store, settings, error))
        return false;
    store->has_tables = store->has_tables || execute(store, tables, error);
    return store->has_tables && execute(store, "BEGIN", error);
}

static bool end(struct store *store, bool ok, struct error *error)
{
    ok = ok && execute(store, "COMMIT", error);
    if (!ok && store->db && !sqlite3_get_autocommit(store->db))
        sqlite3_exec(store->db, "ROLLBACK", NULL, NULL, NULL);
    return ok;
}

struct series {
    char text[sizeof "peer " + LIMIT_NAME];
};

/* Each series has its own share of the history, so that a busy one cannot push out the others. */
static struct series series_of(const char *kind, const char *name)
{
    struct series series = {""};
    if (*name)
        snprintf(series.text, sizeof series.text, "%s %s", kind, name);
    return series;
}

static bool trim(struct store *store, const char *series, struct error *error)
{
    static const char in_series[] =
        "DELETE FROM jobs WHERE serial IN (SELECT serial FROM jobs WHERE ended = 1 AND series = ?2"
        " ORDER BY serial DESC LIMIT -1 OFFSET ?3)";
    static const char in_all[] = "DELETE FROM jobs WHERE serial IN (SELECT serial FROM jobs"
                                 " WHERE ended = 1 ORDER BY serial DESC LIMIT -1 OFFSET ?3)";
    int64_t kept = *series ? STORE_SERIES_KEPT : STORE_OWN_KEPT;
    return run(store, (struct query){in_series, .series = series, .number = kept}, error) &&
           run(store, (struct query){in_all, .number = LIMIT_HISTORY}, error);
}

bool store_put_job(struct store *store, const struct msg_job_report *report, bool accepted,
                   bool durable, struct error *error)
{
    /* A job that goes on waiting keeps its place in the line. */
    static const char sql[] =
        "INSERT OR REPLACE INTO jobs VALUES ((SELECT serial FROM jobs WHERE id = ?1 AND series = ?2"
        " AND NOT ended AND NOT ?3), ?1, ?2, ?3, ?4)";
    const struct msg_job *job = &report->job;
    struct series series = accepted ? series_of("peer", job->peer) : series_of("job", job->name);
    struct buffer bytes = {0};
    codec_encode(schema_job_report(), report, &bytes);
    struct query put = {sql, job->id, series.text, job->ended, .bytes = {bytes.data, bytes.size}};
    bool ok = begin(store, durable, error) && run(store, put, error) &&
              (!job->ended || trim(store, series.text, error));
    buffer_free(&bytes);
    return end(store, ok, error);
}

bool store_put_schedule(struct store *store, const char *name,
                        const struct msg_schedule_record *record, bool durable, struct error *error)
{
    struct buffer bytes = {0};
    if (record)
        codec_encode(schema_schedule_record(), record, &bytes);
    struct query put = {record ? "INSERT OR REPLACE INTO schedules VALUES (?1, ?4)"
                               : "DELETE FROM schedules WHERE name = ?1",
                        name, .bytes = {bytes.data, bytes.size}};
    bool ok = begin(store, durable, error) && run(store, put, error);
    buffer_free(&bytes);
    return end(store, ok, error);
}

static bool select_rows(struct store *store, struct query query, struct error *error)
{
    return store_check(store, error) && (!store->has_tables || run(store, query, error));
}

static bool decode(struct store *store, sqlite3_stmt *row, const struct schema *schema,
                   void *message, struct arena *arena, struct error *error)
{
    const uint8_t *data = sqlite3_column_blob(row, 0);
    struct blob bytes = {data, (size_t)sqlite3_column_bytes(row, 0)};
    return (data && codec_decode(schema, bytes, message, arena, error)) ||
           refuse_damaged(store, "a record cannot be read", error);
}

struct visitor {
    store_job_fn *job;
    store_schedule_fn *schedule;
    void *context;
};

static bool visit_job(struct store *store, sqlite3_stmt *row, void *context, struct error *error)
{
    struct visitor *visitor = context;
    struct arena arena = {0};
    struct msg_job_report report;
    bool ok = decode(store, row, schema_job_report(), &report, &arena, error);
    if (ok)
        visitor->job(visitor->context, &report);
    arena_free(&arena);
    return ok;
}

static bool each_job(struct store *store, struct query query, store_job_fn *fn, void *context,
                     struct error *error)
{
    struct visitor visitor = {.job = fn, .context = context};
    query.row = visit_job;
    query.context = &visitor;
    return select_rows(store, query, error);
}

bool store_each_pending(struct store *store, store_job_fn *fn, void *context, struct error *error)
{
    struct query query = {.sql = "SELECT report FROM jobs WHERE ended = 0 ORDER BY serial"};
    return each_job(store, query, fn, context, error);
}

static bool visit_schedule(struct store *store, sqlite3_stmt *row, void *context,
                           struct error *error)
{
    struct visitor *visitor = context;
    struct arena arena = {0};
    struct msg_schedule_record record;
    const char *name = (const char *)sqlite3_column_text(row, 1);
    bool ok = decode(store, row, schema_schedule_record(), &record, &arena, error);
    if (ok && name)
        visitor->schedule(visitor->context, name, &record);
    arena_free(&arena);
    return ok;
}

bool store_each_schedule(struct store *store, store_schedule_fn *fn, void *context,
                         struct error *error)
{
    struct visitor visitor = {.schedule = fn, .context = context};
    struct query query = {"SELECT record, name FROM schedules", .row = visit_schedule,
                          .context = &visitor};
    return select_rows(store, query, error);
}

struct found {
    struct arena *arena;
    struct msg_history *history;
    struct msg_job_report *first;
    size_t count;
};

static void add_to_history(void *context, const struct msg_job_report *report)
{
    struct found *found = context;
    struct msg_job *job = &found->history->jobs.items[found->history->jobs.count++];
    schema_copy(schema_job(), job, &report->job, found->arena);
}

bool store_history(struct store *store, const struct msg_history_query *query,
                   struct msg_history *out, struct arena *arena, struct error *error)
{
    static const char sql[] = "SELECT report FROM jobs WHERE ended = 1 AND (?2 = '' OR series = ?2)"
                              " ORDER BY serial DESC LIMIT ?3";
    size_t most = query->most ? query->most : LIMIT_HISTORY;
    struct series series = series_of("job", query->name);
    *out = (struct msg_history){.jobs.items = arena_alloc(arena, most * sizeof *out->jobs.items)};
    return each_job(store, (struct query){sql, .series = series.text, .number = (int64_t)most},
                    add_to_history, &(struct found){arena, .history = out}, error);
}

static void take_first(void *context, const struct msg_job_report *report)
{
    struct found *found = context;
    if (!found->count)
        schema_copy(schema_job_report(), found->first, report, found->arena);
    found->count += !found->count || strcmp(report->job.id, found->first->job.id) != 0;
}

bool store_find(struct store *store, const char *typed, struct msg_job_report *out,
                struct arena *arena, struct error *error)
{
    static const char by_name[] =
        "SELECT report FROM jobs WHERE ended = 1 AND series = ?2 ORDER BY serial DESC LIMIT 1";
    /* Peers choose the ids of their jobs, so this node's own come first. */
    static const char by_id[] = "SELECT report FROM jobs WHERE substr(id, 1, length(?1)) = ?1"
                                " ORDER BY series LIKE 'peer %', serial DESC";
    struct series series = series_of("job", typed);
    struct found found = {arena, .first = out};
    if (*typed && (!each_job(store, (struct query){by_name, .series = series.text}, take_first,
                             &found, error) ||
                   (!found.count && !each_job(store, (struct query){by_id, .text = typed},
                                              take_first, &found, error))))
        return false;
    return found.count == 1 ||
           error_set(error, FAULT_USAGE,
                     "%s job has an id that begins '%s'; see `fourwire jobs --all`",
                     found.count ? "more than one" : "no", typed);
}
