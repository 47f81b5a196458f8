package resource

import (
	"cmp"
	"crypto/sha256"
	"encoding/base32"
	"strings"

	"github.com/muster-hpc/muster/internal/cloudformation/schema"
)

// GenerateName returns STACK-LOGICALID-RANDOM, cut to fit. The same call gives the same name.
func GenerateName(n schema.Naming, call Call, typeName string) string {
	sum := sha256.Sum256([]byte(call.Region + " " + typeName + " " + call.Token))
	random := base32.StdEncoding.EncodeToString(sum[:])[:12]
	stack, own := letters(call.StackName), letters(cmp.Or(call.LogicalID, typeName[strings.LastIndexByte(typeName, ':')+1:]))
	if n.Brief {
		stack, random = "", random[:6]
	}
	room := n.Longest - len(random) - 1
	if stack != "" {
		stack = strings.TrimRight(stack[:min(len(stack), max((room-1)/2, room-1-len(own)))], "-") + "-"
	}
	prefix := strings.TrimLeft(stack+own, "0123456789-")
	name := cmp.Or(prefix[:min(len(prefix), room)], "r") + "-" + random
	if n.LowerCase {
		return strings.ToLower(name)
	}
	return name
}

func letters(s string) string {
	return strings.Map(func(r rune) rune {
		if r == '-' || r >= '0' && r <= '9' || r >= 'a' && r <= 'z' || r >= 'A' && r <= 'Z' {
			return r
		}
		return -1
	}, s)
}
