/* Limits that more than one program must agree on. Lengths leave out the NUL. */
#pragma once

#define LIMIT_NUMBER INT64_MAX /* any count or size: the largest of jansson's integers */
#define LIMIT_IPC_BYTES (16 << 20)
#define LIMIT_WORD 32    /* a kind, a state, a job id */
#define JOB_ID_DIGITS 16 /* of an id that is made here; a peer's may be any word */
#define LIMIT_NAME 63    /* of a node or a share */
#define LIMIT_FINGERPRINT 64
#define LIMIT_INTERFACE 15
#define LIMIT_ADDRESS 63
#define LIMIT_REASON 8192
#define LIMIT_TICKET 512
#define LIMIT_HEADER 255 /* the value of an HTTP header that is passed on */
#define LIMIT_PATH 4095

#define LIMIT_INTRODUCED_ADDRESSES 8 /* on the card that an introducer passes on */
#define LIMIT_PEERS 256
#define LIMIT_LINKS 1024
#define LIMIT_ADDRESSES 64 /* of one link, or of one peer */
#define LIMIT_CANDIDATES 128
#define LIMIT_SHARES 256

#define LIMIT_ROUTERS 64 /* foreign ones, in the config */
#define LIMIT_POLICIES 256
#define LIMIT_WAYPOINTS 15      /* of one policy */
#define LIMIT_ANNOUNCED 256     /* prefixes in one setting */
#define LIMIT_MESH_ROUTES 32768 /* in one answer */
#define LIMIT_ENDPOINT 262      /* HOST:PORT */

#define LIMIT_SOURCES 262144 /* on one command line */
/* Paths and globs on a peer. They also count as --exclude does. */
#define LIMIT_REMOTE_SOURCES 1024
#define LIMIT_REMOTE_SOURCE_BYTES (64 << 10)
#define LIMIT_EXCLUDES 256
#define LIMIT_RULES 8192                /* of --include, --exclude and their files together */
#define LIMIT_ACL (16 << 10)            /* of one file, as it is sent */
#define LIMIT_EXCLUDE_BYTES (155 << 10) /* of a `get`, whose first frame carries them all */
#define LIMIT_COPIES 16                 /* of one offload */
#define LIMIT_STREAMS 16                /* of one job on one wire */
#define LIMIT_WIRES 8                   /* that one job uses at once */
#define LIMIT_JOB_WIRES 64              /* that one job uses in its life */
#define LIMIT_JOBS 256                  /* running at once, in both directions */

#define LIMIT_STORED_JOBS 1000  /* detached ones that have not ended */
#define LIMIT_SCHEDULES 128     /* [job] sections */
#define LIMIT_JOB_SETTINGS 1024 /* lines of one of those */
#define LIMIT_HISTORY 2000      /* jobs that have ended */
#define LIMIT_KEPT_NOTES 100    /* errors and warnings of one of those */

#define LIMIT_CHUNK (256 << 10)      /* the data of one frame; small enough to stay in the cache */
#define LIMIT_FIELDS (160 << 10)     /* the rest of one frame */
#define LIMIT_HOLE (256 << 20)       /* of one frame */
#define LIMIT_XATTRS (128 << 10)     /* of one file */
#define LIMIT_MAC_XATTRS (64 << 20)  /* the same with its resource fork, in a job with a Mac */
#define LIMIT_SLOTS 128              /* files of one job that are open for chunks */
#define LIMIT_RANGES 4096            /* in one message */
#define LIMIT_SURVEY_LIST 4096       /* entries of each list in a survey */
#define LIMIT_PIPE_WINDOW (32 << 20) /* how far a pipe runs ahead of its oldest unanswered byte */

#define LIMIT_MANAGE_MS 3600000 /* for a peer to remove a folder of millions of files */
