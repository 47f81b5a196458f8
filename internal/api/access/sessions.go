package access

import (
	"crypto/hmac"
	"crypto/sha256"
	"encoding/hex"
	"fmt"
	"strconv"
	"strings"
	"time"
)

// A temporary key's id holds its expiry and the end of its issuer's id, and its
// secret is computed from those. So nothing is stored, it outlives a restart,
// and it ends when its issuer is revoked.
const (
	sessionKeyPrefix = "ASIA"
	expiryDigits     = 10
	markLength       = 6
)

// Issue returns a temporary key that stands for a lasting one.
func (k *Keyring) Issue(keyID string, expiry time.Time) (id, secret string, ok bool) {
	key := k.where(func(key *Key) bool { return key.ID == keyID })
	if key == nil {
		return "", "", false
	}
	id = fmt.Sprintf("%s%0*d%s", sessionKeyPrefix, expiryDigits, expiry.Unix(), key.mark())
	return id, key.derive(id), true
}

// issuerOf returns nil unless id is a temporary key's that has not expired.
func (k *Keyring) issuerOf(id string, now time.Time) *Key {
	rest, isSession := strings.CutPrefix(id, sessionKeyPrefix)
	if !isSession || len(rest) < expiryDigits {
		return nil
	}
	if expiry, err := strconv.ParseInt(rest[:expiryDigits], 10, 64); err != nil || now.Unix() >= expiry {
		return nil
	}
	return k.where(func(key *Key) bool { return key.mark() == rest[expiryDigits:] })
}

func (k *Key) mark() string { return k.ID[max(len(k.ID)-markLength, 0):] }

func (k *Key) derive(sessionID string) string {
	mac := hmac.New(sha256.New, []byte(k.Secret))
	mac.Write([]byte("session " + sessionID))
	return hex.EncodeToString(mac.Sum(nil)[:20])
}
