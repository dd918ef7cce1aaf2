/* Every timeout and limit of IKE. Times are milliseconds. */
#pragma once

/* A rate limit: `burst` events at once, then one in `every_ms`. */
#define IKE_RATE(burst, every_ms) ((struct ratelimit_rate){burst, every_ms})

/* A request is retransmitted after this plus two round trips; the interval then doubles. */
#define IKE_RETRANSMIT_MS 250
#define IKE_RETRANSMIT_MAX_MS 4000
#define IKE_REQUEST_MS 30000 /* unanswered for this long, it ends its session */
#define IKE_ROUND_TRIP_MAX_MS 2000
#define IKE_REPEAT_RATE IKE_RATE(2, 50) /* retransmissions of one response */

#define IKE_INIT_MS 5000         /* for an answer to IKE_SA_INIT */
#define IKE_PATH_STAGGER_MS 150  /* between one path and the next */
#define IKE_AUTH_MS 10000        /* for IKE_INTERMEDIATE or IKE_AUTH, at either end */
#define IKE_AUTH_OVERDUE_MS 1000 /* plus two round trips: how long one path holds up the others */
#define IKE_AUTH_WAIT_MS 3000    /* how long all other paths together hold up one */
#define IKE_RESTARTS_MAX 5       /* of IKE_SA_INIT, for a cookie or another group */
#define IKE_SPARE_MS 15000       /* for the peer to choose between two sessions */
#define IKE_PROBLEM_MS 15000     /* "no answer" does not replace a known cause sooner */

#define IKE_QUIET_MS 1500   /* sent but heard nothing: a liveness check */
#define IKE_IDLE_MS 30000   /* heard nothing: a liveness check */
#define IKE_OVERDUE_MS 1000 /* plus two round trips: the check makes the tunnel silent */
#define IKE_KEEPALIVE_MS 20000
/* Traffic is polled at multiples of these, so that all tunnels share one wake-up. */
#define IKE_BUSY_POLL_MS 250
#define IKE_IDLE_POLL_MS 1000

/* A rekey comes in the last tenth of a lifetime. If it fails, the keys end a tenth after the
 * lifetime, or IKE_GRACE_MS after it if that is later. */
#define IKE_CHILD_LIFETIME_MS (3600 * 1000)
#define IKE_SA_LIFETIME_MS (4 * 3600 * 1000)
#define IKE_GRACE_MS 60000
#define IKE_SEQUENCE_REKEY 0x80000000u
#define IKE_SEQUENCE_END 0xff000000u
#define IKE_SEQUENCE_SETTLE_MS 1000 /* a count this soon after a rekey may be the old child's */
#define IKE_MESSAGE_ID_REKEY 0x80000000u
#define IKE_RETRY_MS 1000          /* after TEMPORARY_FAILURE: half of this to one and a half */
#define IKE_REFUSED_RETRY_MS 10000 /* likewise after any other refusal */
#define IKE_REKEYED_MS 35000       /* for the peer to finish its rekey, or delete what it rekeyed */
#define IKE_LINGER_MS 5000         /* a deleted child still takes packets, a deleted SA answers */

#define IKE_INIT_SIZE_MAX 3000     /* RFC 7296 2 */
#define IKE_MESSAGE_SIZE_MAX 16384 /* also when put together from fragments */
#define IKE_FRAGMENTS_MAX 64
#define IKE_DATAGRAM_IPV4 576 /* with IP and UDP headers; more is fragmented (RFC 7383 2.5.1) */
#define IKE_DATAGRAM_IPV6 1280
#define IKE_ID_SIZE_MAX 512
#define IKE_LINK_SIZE_MAX 256 /* of what ties IKE_FOLLOWUP_KE to its rekey */
#define IKE_DELETES_MAX 16    /* payloads in a message */
#define IKE_SAS_MAX 64        /* of one peer, in any state */

/* Limits on one authenticated peer. The shortest lifetimes, 1 s each, make about two rekeys and
 * four requests a second, and a node initiates twice a second at most. */
#define IKE_REQUEST_RATE IKE_RATE(200, 10) /* the excess is dropped, to be retransmitted */
#define IKE_REKEY_RATE IKE_RATE(50, 100)   /* the excess gets TEMPORARY_FAILURE */
#define IKE_SESSION_RATE IKE_RATE(30, 200) /* likewise */

/* Limits on unauthenticated senders. */
#define IKE_HALF_OPEN_MAX 512
#define IKE_HALF_OPEN_COOKIES 16 /* from this many on, a cookie is asked for */
#define IKE_COOKIE_SECRET_MS 60000
#define IKE_SOURCES 1024                 /* buckets that addresses are hashed into */
#define IKE_ANSWER_RATE IKE_RATE(20, 50) /* replies to one sender; responses to one IKE_SA_INIT */
#define IKE_COOKIELESS_RATE IKE_RATE(16, 50) /* key exchanges for all without a cookie */
#define IKE_SOURCE_RATE IKE_RATE(20, 200)    /* for one address with a cookie */
#define IKE_SHARED_RATE IKE_RATE(100, 10)    /* for all with a cookie; see dos_guard.h */
