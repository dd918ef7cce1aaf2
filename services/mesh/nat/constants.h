/* Every timeout and limit of NAT traversal. Times are milliseconds. docs/internals/mesh-nat.md
 * explains them. */
#pragma once

#define NAT_RATE(burst, every_ms) ((struct ratelimit_rate){burst, every_ms})

/* Telling a neighbour where it is seen. The wait doubles until it confirms. */
#define NAT_SEEN_MS 500
#define NAT_SEEN_MAX_MS 64000

/* Agreeing on a round. */
#define NAT_SETTLE_MS 300    /* from a change to the offer, since changes come in bursts */
#define NAT_OFFER_MS 400     /* between copies of an offer, times the copies so far */
#define NAT_OFFER_COPIES 4   /* then the peer has not answered */
#define NAT_SERIAL_MS 60000  /* after this a lower serial is taken: the peer's date went back */
#define NAT_RETRY_MS 1000    /* after a round that found nothing; doubles */
#define NAT_IMPROVE_MS 15000 /* the same, for a tunnel that works but could be on a better link */
#define NAT_RETRY_MAX_MS 300000
#define NAT_SIGNAL_RATE NAT_RATE(20, 100) /* from one peer */
#define NAT_ROUND_RATE NAT_RATE(8, 15000) /* with one peer, whoever offers */

/* A round. Each candidate gets a probe at once, and the wait then doubles. */
#define NAT_ROUND_MS 3500
#define NAT_CANDIDATES_MAX 32
#define NAT_CANDIDATES_PER_ADDRESS 3
#define NAT_PROBE_MS 100
#define NAT_PROBES_PER_CANDIDATE 5
#define NAT_REPLIES_MAX 64
#define NAT_COMPARE_MS 300 /* from a better path's reply to the move, for the others to reply */
#define NAT_SLOWER_MS 10   /* a better link is not taken if this much slower than twice the old */

/* The search for a random port. With 256 ports open of 64,512, 1,536 probes miss them all once in
 * 450 times. */
#define NAT_SEARCH_AFTER_MS 1000
#define NAT_SEARCH_MS 19000
#define NAT_SEARCH_PORTS 256
/* Above the ports that Linux hands out unasked, since the routing rules go by the port. */
#define NAT_SEARCH_FIRST_PORT 61184
#define NAT_SEARCH_RANGE 4096
#define NAT_SEARCH_PASSES 2 /* over those ports */
#define NAT_SEARCH_PASS_MS 5000
#define NAT_SEARCH_PROBES 1536
#define NAT_SEARCH_PROBE_RATE NAT_RATE(5, 10) /* to one peer */
#define NAT_SEARCH_RATE NAT_RATE(4, 600000)   /* searches for one peer that find nothing */
#define NAT_SEARCH_TRIES 3                    /* between the same two outside endpoints */
#define NAT_SEARCH_PAUSE_MS 3600000           /* after those */
#define NAT_SEARCHES_MAX 3                    /* at once */
#define NAT_WITNESS_MS 500
#define NAT_WITNESSES 4 /* asked at a time */
