package awstypes

import (
	"bytes"
	"cmp"
	"encoding/json"
	"math/rand/v2"
	"strings"

	"github.com/muster-hpc/muster/internal/cloudformation/schema"
	"github.com/muster-hpc/muster/internal/lib/fault"
	"github.com/muster-hpc/muster/internal/lib/ids"
)

const (
	defaultPasswordLength = 32
	maxPasswordLength     = 4096
)

// passwordRecipe is a secret's GenerateSecretString.
type passwordRecipe struct {
	PasswordLength                                                         int
	ExcludeCharacters                                                      string
	ExcludeLowercase, ExcludeUppercase, ExcludeNumbers, ExcludePunctuation bool
	IncludeSpace                                                           bool
	// RequireEachIncludedType is true unless it is given.
	RequireEachIncludedType                 *bool
	SecretStringTemplate, GenerateStringKey string
}

// generate returns a new password, alone or as a member of the template. No fault quotes the template.
func (r *passwordRecipe) generate() (string, error) {
	password, err := r.password()
	if err != nil || r.SecretStringTemplate == "" && r.GenerateStringKey == "" {
		return password, err
	}
	members, err := schema.Decode(json.RawMessage(r.SecretStringTemplate))
	switch _, taken := members[r.GenerateStringKey]; {
	case err != nil || r.SecretStringTemplate == "":
		return "", fault.Invalid("GenerateSecretString.SecretStringTemplate", `must be a JSON object, such as {"username": "admin"}`)
	case r.GenerateStringKey == "" || taken:
		return "", fault.Invalid("GenerateSecretString.GenerateStringKey", "must be a key that SecretStringTemplate lacks, such as password")
	}
	members[r.GenerateStringKey] = password
	var out bytes.Buffer
	encoder := json.NewEncoder(&out)
	encoder.SetEscapeHTML(false) // scripts cut the password out with sed
	err = encoder.Encode(members)
	return strings.TrimSpace(out.String()), err
}

func (r *passwordRecipe) password() (string, error) {
	classes := r.classes()
	alphabet := strings.Join(classes, "")
	if r.IncludeSpace {
		alphabet += r.allowed(" ")
	}
	if r.RequireEachIncludedType != nil && !*r.RequireEachIncludedType {
		classes = nil
	}
	password := make([]byte, cmp.Or(r.PasswordLength, defaultPasswordLength))
	switch {
	case alphabet == "":
		return "", fault.Invalid("GenerateSecretString", "excludes every character; allow some")
	case len(password) < len(classes):
		return "", fault.Invalid("GenerateSecretString.PasswordLength", "must be at least %d, to have each type of character", len(classes))
	}
	random := rand.New(rand.NewChaCha8([32]byte(ids.Bytes(32)))) // cryptographically strong, and unbiased in a range
	for i := range password {
		from := alphabet
		if i < len(classes) {
			from = classes[i]
		}
		password[i] = from[random.IntN(len(from))]
	}
	random.Shuffle(len(password), func(i, j int) { password[i], password[j] = password[j], password[i] })
	return string(password), nil
}

// classes returns the allowed characters of each type that has any.
func (r *passwordRecipe) classes() (classes []string) {
	for characters, excluded := range map[string]bool{
		"abcdefghijklmnopqrstuvwxyz":         r.ExcludeLowercase,
		"ABCDEFGHIJKLMNOPQRSTUVWXYZ":         r.ExcludeUppercase,
		"0123456789":                         r.ExcludeNumbers,
		"!\"#$%&'()*+,-./:;<=>?@[\\]^_`{|}~": r.ExcludePunctuation,
	} {
		if characters = r.allowed(characters); !excluded && characters != "" {
			classes = append(classes, characters)
		}
	}
	return classes
}

func (r *passwordRecipe) allowed(characters string) string {
	return string(without([]byte(characters), []byte(r.ExcludeCharacters)))
}
