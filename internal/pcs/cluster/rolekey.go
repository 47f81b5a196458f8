package cluster

import (
	"crypto/sha256"
	"encoding/hex"
	"strings"
)

const roleKeyPrefix = "ROLE"

// RoleKey returns the key that the instance's jobs may have. It is derived
// from the instance's own, so it ends with the instance; the secret is then "".
func (i *Instance) RoleKey() (id, secret string) {
	id = roleKeyPrefix + strings.ToUpper(strings.TrimPrefix(i.ID, "i-"))
	if i.Secret == "" {
		return id, ""
	}
	sum := sha256.Sum256([]byte("role " + i.Secret))
	return id, hex.EncodeToString(sum[:20])
}

// InstanceOfRoleKey returns the id of the instance whose role has a key.
func InstanceOfRoleKey(keyID string) (instanceID string, isRoleKey bool) {
	rest, isRoleKey := strings.CutPrefix(keyID, roleKeyPrefix)
	return "i-" + strings.ToLower(rest), isRoleKey
}
