/* Checked against Libinfo's membership.h. Each call returns 0 or an errno. */
#pragma once

#include <sys/types.h>
#include <uuid/uuid.h>

#define ID_TYPE_UID 0

int mbr_uid_to_uuid(uid_t uid, uuid_t uuid);
int mbr_gid_to_uuid(gid_t gid, uuid_t uuid);
int mbr_uuid_to_id(const uuid_t uuid, id_t *id, int *type);
