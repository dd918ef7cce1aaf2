/* What `nft list ruleset` shows of it, for the interface fourwire0:
 *
 *     table inet fourwire-fourwire0 { flags owner
 *         chain leaving { type nat hook postrouting priority srcnat
 *             iifname fourwire0 oifname != fourwire0 masquerade }
 *         chain entering { type filter hook forward priority filter
 *             oifname != fourwire0 accept
 *             iifname fourwire0 accept
 *             ct state established,related accept
 *             ip saddr TRUSTED accept
 *             drop } }
 */
#include "lib/os/masquerade.h"

#include <arpa/inet.h>
#include <errno.h>
#include <libmnl/libmnl.h>
#include <linux/netfilter.h>
#include <linux/netfilter/nf_conntrack_common.h>
#include <linux/netfilter/nf_tables.h>
#include <linux/netfilter/nfnetlink.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "lib/base/buffer.h"
#include "lib/base/memory.h"

#define MESSAGE_BYTES_MAX 1024
#define PRIORITY_SOURCE_NAT 100
#define PRIORITY_FILTER 0

struct masquerade {
    struct mnl_socket *socket; /* owns the table */
    char table[32];
};

/* One transaction. */
struct batch {
    struct buffer bytes;
    const char *table;
    struct nlmsghdr *message; /* being written; not yet counted in `bytes` */
    struct nlattr *expressions, *expression, *data;
};

static void begin(struct batch *batch, uint16_t type, uint16_t flags)
{
    bool frame = type == NFNL_MSG_BATCH_BEGIN || type == NFNL_MSG_BATCH_END;
    uint8_t *room = memset(buffer_room(&batch->bytes, MESSAGE_BYTES_MAX), 0, MESSAGE_BYTES_MAX);
    batch->message = mnl_nlmsg_put_header(room);
    batch->message->nlmsg_type = type;
    batch->message->nlmsg_flags = NLM_F_REQUEST | flags;
    struct nfgenmsg *header = mnl_nlmsg_put_extra_header(batch->message, sizeof *header);
    header->nfgen_family = frame ? AF_UNSPEC : NFPROTO_INET;
    header->res_id = frame ? htons(NFNL_SUBSYS_NFTABLES) : 0;
}

static void begin_command(struct batch *batch, uint16_t command, uint16_t table_attribute)
{
    begin(batch, NFNL_SUBSYS_NFTABLES << 8 | command,
          command == NFT_MSG_DELTABLE ? 0 : NLM_F_CREATE | NLM_F_APPEND);
    mnl_attr_put_strz(batch->message, table_attribute, batch->table);
}

static void end(struct batch *batch)
{
    batch->bytes.size += batch->message->nlmsg_len;
}

static void put_number(struct batch *batch, uint16_t type, uint32_t value)
{
    mnl_attr_put_u32(batch->message, type, htonl(value));
}

static void put_value(struct batch *batch, uint16_t type, const void *bytes, size_t size)
{
    struct nlattr *nest = mnl_attr_nest_start(batch->message, type);
    mnl_attr_put(batch->message, NFTA_DATA_VALUE, size, bytes);
    mnl_attr_nest_end(batch->message, nest);
}

static void add_chain(struct batch *batch, const char *name, const char *type, uint32_t hook,
                      uint32_t priority)
{
    begin_command(batch, NFT_MSG_NEWCHAIN, NFTA_CHAIN_TABLE);
    mnl_attr_put_strz(batch->message, NFTA_CHAIN_NAME, name);
    mnl_attr_put_strz(batch->message, NFTA_CHAIN_TYPE, type);
    struct nlattr *nest = mnl_attr_nest_start(batch->message, NFTA_CHAIN_HOOK);
    put_number(batch, NFTA_HOOK_HOOKNUM, hook);
    put_number(batch, NFTA_HOOK_PRIORITY, priority);
    mnl_attr_nest_end(batch->message, nest);
    end(batch);
}

static void begin_rule(struct batch *batch, const char *chain)
{
    begin_command(batch, NFT_MSG_NEWRULE, NFTA_RULE_TABLE);
    mnl_attr_put_strz(batch->message, NFTA_RULE_CHAIN, chain);
    batch->expressions = mnl_attr_nest_start(batch->message, NFTA_RULE_EXPRESSIONS);
    batch->expression = NULL;
}

static void end_expression(struct batch *batch)
{
    if (!batch->expression)
        return;
    mnl_attr_nest_end(batch->message, batch->data);
    mnl_attr_nest_end(batch->message, batch->expression);
}

static void next_expression(struct batch *batch, const char *name)
{
    end_expression(batch);
    batch->expression = mnl_attr_nest_start(batch->message, NFTA_LIST_ELEM);
    mnl_attr_put_strz(batch->message, NFTA_EXPR_NAME, name);
    batch->data = mnl_attr_nest_start(batch->message, NFTA_EXPR_DATA);
}

static void end_rule(struct batch *batch)
{
    end_expression(batch);
    mnl_attr_nest_end(batch->message, batch->expressions);
    end(batch);
}

static void end_with_verdict(struct batch *batch, uint32_t code)
{
    next_expression(batch, "immediate");
    put_number(batch, NFTA_IMMEDIATE_DREG, NFT_REG_VERDICT);
    struct nlattr *data = mnl_attr_nest_start(batch->message, NFTA_IMMEDIATE_DATA);
    struct nlattr *verdict = mnl_attr_nest_start(batch->message, NFTA_DATA_VERDICT);
    put_number(batch, NFTA_VERDICT_CODE, code);
    mnl_attr_nest_end(batch->message, verdict);
    mnl_attr_nest_end(batch->message, data);
    end_rule(batch);
}

static void compare(struct batch *batch, uint32_t operation, const void *bytes, size_t size)
{
    next_expression(batch, "cmp");
    put_number(batch, NFTA_CMP_SREG, NFT_REG_1);
    put_number(batch, NFTA_CMP_OP, operation);
    put_value(batch, NFTA_CMP_DATA, bytes, size);
}

static void mask(struct batch *batch, const void *bytes, size_t size)
{
    next_expression(batch, "bitwise");
    put_number(batch, NFTA_BITWISE_SREG, NFT_REG_1);
    put_number(batch, NFTA_BITWISE_DREG, NFT_REG_1);
    put_number(batch, NFTA_BITWISE_LEN, size);
    put_value(batch, NFTA_BITWISE_MASK, bytes, size);
    put_value(batch, NFTA_BITWISE_XOR, (uint8_t[16]){0}, size);
}

static void match_meta(struct batch *batch, uint32_t key, uint32_t operation, const void *bytes,
                       size_t size)
{
    next_expression(batch, "meta");
    put_number(batch, NFTA_META_KEY, key);
    put_number(batch, NFTA_META_DREG, NFT_REG_1);
    compare(batch, operation, bytes, size);
}

static void match_interface(struct batch *batch, uint32_t key, uint32_t operation, const char *name)
{
    char padded[LIMIT_INTERFACE + 1] = "";
    snprintf(padded, sizeof padded, "%s", name);
    match_meta(batch, key, operation, padded, sizeof padded);
}

static void match_answer(struct batch *batch)
{
    uint32_t states = NF_CT_STATE_BIT(IP_CT_ESTABLISHED) | NF_CT_STATE_BIT(IP_CT_RELATED);
    next_expression(batch, "ct");
    put_number(batch, NFTA_CT_KEY, NFT_CT_STATE);
    put_number(batch, NFTA_CT_DREG, NFT_REG_1);
    mask(batch, &states, sizeof states);
    compare(batch, NFT_CMP_NEQ, &(uint32_t){0}, sizeof states);
}

static void match_source(struct batch *batch, const struct subnet *subnet)
{
    bool ipv4 = subnet->address.family == AF_INET;
    size_t size = address_size(&subnet->address);
    uint8_t bits[16] = {0};
    for (unsigned bit = 0; bit < subnet->prefix; bit++)
        bits[bit / 8] |= 0x80 >> bit % 8;
    match_meta(batch, NFT_META_NFPROTO, NFT_CMP_EQ, &(uint8_t){ipv4 ? NFPROTO_IPV4 : NFPROTO_IPV6},
               1);
    next_expression(batch, "payload");
    put_number(batch, NFTA_PAYLOAD_DREG, NFT_REG_1);
    put_number(batch, NFTA_PAYLOAD_BASE, NFT_PAYLOAD_NETWORK_HEADER);
    put_number(batch, NFTA_PAYLOAD_OFFSET, ipv4 ? 12 : 8);
    put_number(batch, NFTA_PAYLOAD_LEN, size);
    mask(batch, bits, size);
    compare(batch, NFT_CMP_EQ, subnet->address.bytes, size);
}

static void add_leaving(struct batch *batch, const char *interface)
{
    add_chain(batch, "leaving", "nat", NF_INET_POST_ROUTING, PRIORITY_SOURCE_NAT);
    begin_rule(batch, "leaving");
    match_interface(batch, NFT_META_IIFNAME, NFT_CMP_EQ, interface);
    match_interface(batch, NFT_META_OIFNAME, NFT_CMP_NEQ, interface);
    next_expression(batch, "masq");
    end_rule(batch);
}

static void add_entering(struct batch *batch, const char *interface, const struct subnet *trusted,
                         size_t trusted_count)
{
    add_chain(batch, "entering", "filter", NF_INET_FORWARD, PRIORITY_FILTER);
    begin_rule(batch, "entering");
    match_interface(batch, NFT_META_OIFNAME, NFT_CMP_NEQ, interface);
    end_with_verdict(batch, NF_ACCEPT);
    begin_rule(batch, "entering");
    match_interface(batch, NFT_META_IIFNAME, NFT_CMP_EQ, interface);
    end_with_verdict(batch, NF_ACCEPT);
    begin_rule(batch, "entering");
    match_answer(batch);
    end_with_verdict(batch, NF_ACCEPT);
    for (size_t i = 0; i < trusted_count; i++) {
        begin_rule(batch, "entering");
        match_source(batch, &trusted[i]);
        end_with_verdict(batch, NF_ACCEPT);
    }
    begin_rule(batch, "entering");
    end_with_verdict(batch, NF_DROP);
}

/* The kernel works through the batch before the send returns, and answers only what fails. */
static bool commit(struct mnl_socket *socket, const struct buffer *bytes)
{
    if (mnl_socket_sendto(socket, bytes->data, bytes->size) < 0)
        return false;
    struct {
        struct nlmsghdr header;
        struct nlmsgerr body;
    } answer;
    int first = 0;
    for (;;) {
        ssize_t size = recv(mnl_socket_get_fd(socket), &answer, sizeof answer, MSG_DONTWAIT);
        if (size < 0 && errno != ENOBUFS)
            break;
        if (!first && size == sizeof answer && answer.header.nlmsg_type == NLMSG_ERROR)
            first = -answer.body.error;
    }
    errno = first;
    return !first;
}

struct masquerade *masquerade_set(struct masquerade *old, const char *interface,
                                  const struct subnet *trusted, size_t trusted_count,
                                  struct error *error)
{
    struct masquerade new = {old ? old->socket : mnl_socket_open2(NETLINK_NETFILTER, SOCK_CLOEXEC),
                             ""};
    snprintf(new.table, sizeof new.table, "fourwire-%s", interface);
    struct batch batch = {0};
    begin(&batch, NFNL_MSG_BATCH_BEGIN, 0);
    end(&batch);
    if (old) {
        batch.table = old->table;
        begin_command(&batch, NFT_MSG_DELTABLE, NFTA_TABLE_NAME);
        end(&batch);
    }
    batch.table = new.table;
    begin_command(&batch, NFT_MSG_NEWTABLE, NFTA_TABLE_NAME);
    put_number(&batch, NFTA_TABLE_FLAGS, NFT_TABLE_F_OWNER);
    end(&batch);
    add_leaving(&batch, interface);
    add_entering(&batch, interface, trusted, trusted_count);
    begin(&batch, NFNL_MSG_BATCH_END, 0);
    end(&batch);

    struct masquerade *result = NULL;
    if (new.socket && commit(new.socket, &batch.bytes)) {
        result = old ? old : memory_zeroed(sizeof *result);
        *result = new;
    } else {
        error_format(
            error, FAULT_FAILED, -1,
            "cannot make the nftables table %s, which takes Linux 5.13 and its NAT modules",
            new.table);
        if (new.socket && !old)
            mnl_socket_close(new.socket);
    }
    buffer_free(&batch.bytes);
    return result;
}

void masquerade_close(struct masquerade *masquerade)
{
    if (masquerade)
        mnl_socket_close(masquerade->socket);
    free(masquerade);
}
