#include "services/mesh/ike/inform.h"

#include "services/mesh/ike/exchange.h"
#include "services/mesh/ike/party.h"
#include "services/mesh/ike/sa.h"
#include "services/mesh/ike/session.h"

void inform_delete_children(struct sa *sa)
{
    uint32_t spis[IKE_CHILDREN_MAX];
    size_t count = 0;
    for (size_t i = 0; i < IKE_CHILDREN_MAX; i++) {
        struct child *child = &sa->party->children[i];
        if (child->session == sa->session && child->state == CHILD_DOOMED) {
            child->state = CHILD_DELETING;
            spis[count++] = child->keys.spi_in;
        }
    }
    struct draft draft = {0};
    draft_delete(&draft, spis, count);
    sa_begin_request(sa, ASK_DELETE_CHILDREN);
    exchange_ask(sa, &draft);
}

void inform_children_deleted(struct session *session)
{
    for (size_t i = 0; i < IKE_CHILDREN_MAX; i++) {
        struct child *child = &session->party->children[i];
        if (child->session == session && child->state == CHILD_DELETING)
            children_retire(child);
    }
}

void inform_delete_ike(struct sa *sa)
{
    struct draft draft = {0};
    if (sa->auth == SA_AUTH_FAILED)
        draft_notify(&draft, NOTIFY_AUTHENTICATION_FAILED); /* 2.21.2 */
    draft_delete(&draft, NULL, 0);
    sa_begin_request(sa, ASK_DELETE_IKE);
    exchange_ask(sa, &draft);
}

void inform_farewell(struct sa *sa)
{
    if (sa->state != SA_CLOSING)
        return;
    /* The peer takes requests in order, and may have missed the last. */
    if (sa->request) {
        exchange_repeat(sa);
        if (sa_asks(sa, ASK_DELETE_IKE))
            return;
        sa_free_request(exchange_finish(sa));
    }
    inform_delete_ike(sa);
}

static void ike_deleted(struct sa *sa, uint16_t error)
{
    bool led = sa->state == SA_LIVE;
    sa_enter(sa, SA_CLOSED, IKE_LINGER_MS);
    if (!led)
        return;
    /* The peer has settled a collision before us, and this SA lost (2.8.2). */
    struct sa *old = session_rekeying(sa->session);
    if (old)
        session_lead(old);
    else
        session_end(sa->session, false, error ? party_explain(error) : "ended the session");
}

/* A child that both ends delete at once is left out of the response (1.4.1). */
static void delete_children(struct session *session, const struct payloads *request,
                            struct draft *response)
{
    uint32_t spis[IKE_CHILDREN_MAX];
    size_t count = 0;
    for (size_t i = 0; i < request->delete_count; i++) {
        for (struct cursor list = request->deletes[i]; list.left;) {
            struct child *child = children_find(session, cursor_number(&list, 4), false);
            if (!child)
                continue;
            if (child->state != CHILD_DELETING)
                spis[count++] = child->keys.spi_in;
            children_retire(child);
        }
    }
    if (count)
        draft_delete(response, spis, count);
}

void inform_answer(struct sa *sa, const struct payloads *request, struct draft *response)
{
    if (request->delete_ike || request->error == NOTIFY_AUTHENTICATION_FAILED)
        ike_deleted(sa, request->error);
    else if (sa->session)
        delete_children(sa->session, request, response);
}
