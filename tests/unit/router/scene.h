/* A node and one peer, written in a line each. */
#pragma once

#include "tests/unit/unit.h"

#include "services/router/choice.h"

#define SCENE_PORT 5201

struct scene {
    struct arena arena;
    struct msg_view view;
    struct msg_peer peer;
    struct probe_cache cache;
};

/* Each is "NAME KIND ADDRESS/PREFIX...", with commas between links. A name that begins with '!' is
 * down. The nth has index n. */
static inline void scene_links(struct scene *scene, const char *text)
{
    scene->view.links.items = arena_alloc(&scene->arena, 16 * sizeof(struct msg_link));
    scene->view.links.count = 0;
    for (char *rest = arena_text(&scene->arena, text), *line;
         (line = strtok_r(NULL, ",", &rest));) {
        struct msg_link *link = &scene->view.links.items[scene->view.links.count++];
        const char *name = strtok_r(NULL, " ", &line), *kind = strtok_r(NULL, " ", &line);
        *link = (struct msg_link){.interface = name + (*name == '!'),
                                  .index = scene->view.links.count,
                                  .kind = kind,
                                  .up = *name != '!',
                                  .needs_tls = strcmp(name, "wg0") == 0,
                                  .addresses.items = arena_alloc(&scene->arena, 8 * sizeof name)};
        for (const char *address; (address = strtok_r(NULL, " ", &line));)
            link->addresses.items[link->addresses.count++] = address;
    }
}

/* "KIND=ADDRESS ...". A kind that begins with '!' was advertised earlier. */
static inline void scene_endpoints(struct scene *scene, const char *text)
{
    scene->peer =
        (struct msg_peer){.name = "nas",
                          .port = SCENE_PORT,
                          .endpoints.items = arena_alloc(
                              &scene->arena, LIMIT_ADDRESSES * sizeof(struct msg_endpoint))};
    for (char *rest = arena_text(&scene->arena, text), *word;
         (word = strtok_r(NULL, " ", &rest));) {
        const char *kind = strtok_r(NULL, "=", &word);
        scene->peer.endpoints.items[scene->peer.endpoints.count++] =
            (struct msg_endpoint){word, kind + (*kind == '!'), *kind == '!' ? "earlier" : "hello"};
    }
}

static inline bool scene_update(struct scene *scene)
{
    struct reachability_endpoints endpoints;
    reachability_list(&scene->peer, &endpoints);
    struct candidate found[LIMIT_CANDIDATES];
    return probe_cache_update(&scene->cache, found,
                              candidates_find(&scene->view, SCENE_PORT, &endpoints, found));
}

static inline struct scene scene_make(const char *links, const char *endpoints)
{
    struct scene scene = {0};
    scene_links(&scene, links);
    scene_endpoints(&scene, endpoints);
    scene_update(&scene);
    return scene;
}

static inline void scene_free(struct scene *scene)
{
    probe_cache_free(&scene->cache);
    arena_free(&scene->arena);
}
