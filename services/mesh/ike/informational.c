#include "services/mesh/ike/informational.h"

#include "services/mesh/ike/exchange.h"
#include "services/mesh/ike/peer_state.h"
#include "services/mesh/ike/sa.h"
#include "services/mesh/ike/session.h"

void informational_delete_children(struct sa *sa)
{
    uint32_t spis[IKE_CHILDREN_MAX];
    size_t count = 0;
    for (size_t i = 0; i < IKE_CHILDREN_MAX; i++) {
        struct child_sa *child = &sa->peer->children[i];
        if (child->session == sa->session && child->state == CHILD_DELETE_DUE) {
            child->state = CHILD_DELETING;
            spis[count++] = child->keys.spi_in;
        }
    }
    struct payload_writer writer = {0};
    payloads_add_delete(&writer, spis, count);
    sa_begin_request(sa, REQUEST_DELETE_CHILDREN);
    exchange_request(sa, &writer);
}

void informational_children_deleted(struct session *session)
{
    for (size_t i = 0; i < IKE_CHILDREN_MAX; i++) {
        struct child_sa *child = &session->peer->children[i];
        if (child->session == session && child->state == CHILD_DELETING)
            child_sa_deleted(child);
    }
}

void informational_delete_ike(struct sa *sa)
{
    struct payload_writer writer = {0};
    if (sa->auth == AUTH_REJECTED)
        payloads_add_notify(&writer, NOTIFY_AUTHENTICATION_FAILED); /* 2.21.2 */
    payloads_add_delete(&writer, NULL, 0);
    sa_begin_request(sa, REQUEST_DELETE_IKE);
    exchange_request(sa, &writer);
}

void informational_send_final_delete(struct sa *sa)
{
    if (sa->state != SA_CLOSING)
        return;
    /* The peer takes requests in order, and may have missed the last. */
    if (sa->request) {
        exchange_retransmit(sa);
        if (sa_awaits(sa, REQUEST_DELETE_IKE))
            return;
        sa_free_request(exchange_finish(sa));
    }
    informational_delete_ike(sa);
}

static void ike_deleted(struct sa *sa, uint16_t error)
{
    bool was_current = sa->state == SA_ESTABLISHED;
    sa_enter(sa, SA_CLOSED, IKE_LINGER_MS);
    if (!was_current)
        return;
    /* The peer has resolved a rekey collision before us, and this SA lost (2.8.2). */
    struct sa *old = session_rekeying(sa->session);
    if (old) {
        session_set_sa(old);
        return;
    }
    session_end(sa->session, false, error ? peer_state_explain(error) : "ended the session");
    if (error)
        sa->peer->status.cause = peer_state_cause(error);
}

/* A child that both ends delete at once is left out of the response (1.4.1). */
static void delete_children(struct session *session, const struct payloads *request,
                            struct payload_writer *response)
{
    uint32_t spis[IKE_CHILDREN_MAX];
    size_t count = 0;
    for (size_t i = 0; i < request->delete_count; i++) {
        for (struct cursor list = request->deletes[i]; list.left;) {
            struct child_sa *child = child_sa_find(session, cursor_number(&list, 4), false);
            if (!child)
                continue;
            if (child->state != CHILD_DELETING)
                spis[count++] = child->keys.spi_in;
            child_sa_deleted(child);
        }
    }
    if (count)
        payloads_add_delete(response, spis, count);
}

void informational_respond(struct sa *sa, const struct payloads *request,
                           struct payload_writer *response)
{
    if (request->delete_ike || request->error == NOTIFY_AUTHENTICATION_FAILED)
        ike_deleted(sa, request->error);
    else if (sa->session)
        delete_children(sa->session, request, response);
}
