/* Every timer and limit of IKE. Times are milliseconds. A rate is one in EVERY_MS, after a
 * BURST. */
#pragma once

/* A request is repeated after this and two round trips, then twice as late each time. */
#define IKE_RETRANSMIT_MS 250
#define IKE_RETRANSMIT_MAX_MS 4000
#define IKE_REQUEST_MS 30000 /* unanswered for this long, it ends its session */
#define IKE_ROUND_TRIP_MAX_MS 2000
#define IKE_REPEAT_EVERY_MS 50 /* copies of one response */
#define IKE_REPEAT_BURST 2

#define IKE_DIAL_MS 5000        /* for an answer to IKE_SA_INIT */
#define IKE_DIAL_STAGGER_MS 150 /* between one path and the next */
#define IKE_AUTH_MS 10000       /* for IKE_AUTH, at either end */
#define IKE_AUTH_TURN_MS 1000   /* plus two round trips: how long one path holds up the others */
#define IKE_AUTH_WAIT_MS 3000   /* how long all other paths together hold up one */
#define IKE_RESTARTS_MAX 5      /* of one dial, for a cookie or another group */
#define IKE_SPARE_MS 15000      /* for the peer to choose between two sessions */
#define IKE_PROBLEM_MS 15000    /* for which a named cause is not replaced by "no answer" */

#define IKE_QUIET_MS 1500   /* sent but heard nothing: a liveness check */
#define IKE_IDLE_MS 30000   /* heard nothing: a liveness check */
#define IKE_OVERDUE_MS 1000 /* plus two round trips: the check makes the tunnel silent */
#define IKE_KEEPALIVE_MS 20000
/* Looks at traffic fall on multiples of these, so that all tunnels share one wake-up. */
#define IKE_BUSY_GRID_MS 250
#define IKE_IDLE_GRID_MS 1000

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
#define IKE_REPLACED_MS 35000      /* for the peer to delete what it has rekeyed */
#define IKE_LINGER_MS 5000         /* a deleted child still takes packets, a deleted SA answers */

#define IKE_INIT_SIZE_MAX 3000     /* RFC 7296 2 */
#define IKE_MESSAGE_SIZE_MAX 16384 /* also when put together from fragments */
#define IKE_FRAGMENTS_MAX 64
#define IKE_DATAGRAM_IPV4 576 /* with IP and UDP headers; more is fragmented (RFC 7383 2.5.1) */
#define IKE_DATAGRAM_IPV6 1280
#define IKE_ID_SIZE_MAX 512
#define IKE_DELETES_MAX 16 /* payloads in a message */
#define IKE_SAS_MAX 64     /* of one peer, in any state */

/* What one authenticated peer may cost. The shortest lifetimes, 1 s each, make about two rekeys
 * and four requests a second, and a node dials twice a second at most. */
#define IKE_REQUEST_EVERY_MS 10 /* of any kind; one too many is dropped, and will be repeated */
#define IKE_REQUEST_BURST 200
#define IKE_REKEY_EVERY_MS 100 /* one too many gets TEMPORARY_FAILURE */
#define IKE_REKEY_BURST 50
#define IKE_SESSION_EVERY_MS 200 /* likewise */
#define IKE_SESSION_BURST 30

/* What strangers may cost. */
#define IKE_HALF_OPEN_MAX 512
#define IKE_HALF_OPEN_COOKIES 16 /* from this many on, a cookie is asked for */
#define IKE_COOKIE_SECRET_MS 60000
#define IKE_SOURCES 1024       /* buckets that addresses are hashed into */
#define IKE_ANSWER_EVERY_MS 50 /* cookies and refusals for one sender; responses to one dial */
#define IKE_ANSWER_BURST 20
#define IKE_UNPROVEN_EVERY_MS 50 /* key exchanges for all senders without a cookie */
#define IKE_UNPROVEN_BURST 16
#define IKE_SOURCE_EVERY_MS 200 /* key exchanges for one address with a cookie */
#define IKE_SOURCE_BURST 20
#define IKE_PROVEN_EVERY_MS 10 /* for all busy addresses, and again for all quiet ones */
#define IKE_PROVEN_BURST 100

/* The same rates, for lib/budget.h. */
#define IKE_ANSWER_RATE ((struct ratelimit_rate){IKE_ANSWER_BURST, IKE_ANSWER_EVERY_MS})
#define IKE_PROVEN_RATE ((struct ratelimit_rate){IKE_PROVEN_BURST, IKE_PROVEN_EVERY_MS})
#define IKE_REKEY_RATE ((struct ratelimit_rate){IKE_REKEY_BURST, IKE_REKEY_EVERY_MS})
#define IKE_REPEAT_RATE ((struct ratelimit_rate){IKE_REPEAT_BURST, IKE_REPEAT_EVERY_MS})
#define IKE_REQUEST_RATE ((struct ratelimit_rate){IKE_REQUEST_BURST, IKE_REQUEST_EVERY_MS})
#define IKE_SESSION_RATE ((struct ratelimit_rate){IKE_SESSION_BURST, IKE_SESSION_EVERY_MS})
#define IKE_SOURCE_RATE ((struct ratelimit_rate){IKE_SOURCE_BURST, IKE_SOURCE_EVERY_MS})
#define IKE_UNPROVEN_RATE ((struct ratelimit_rate){IKE_UNPROVEN_BURST, IKE_UNPROVEN_EVERY_MS})
