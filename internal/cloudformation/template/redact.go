package template

import (
	"maps"
	"slices"
	"strconv"
	"strings"
	"sync"

	"github.com/muster-hpc/muster/internal/lib/mask"
)

const (
	// pieceBytes is the shortest piece of a long secret that is masked. Messages cut and escape what they quote.
	pieceBytes = 8
	// wordBytes is the length below which a secret is masked only where it is a whole word.
	wordBytes = 4
)

// secrets has the sensitive texts that a bound template has seen.
type secrets struct {
	mu    sync.RWMutex
	texts map[string]struct{}
	// sources are those that no function has made of others.
	sources map[string]struct{}
}

// add is for a text that was sensitive from the start, or an item of one.
func (s *secrets) add(text string) {
	if text == "" {
		return
	}
	s.addDerived(text)
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.sources == nil {
		s.sources = map[string]struct{}{}
	}
	s.sources[text] = struct{}{}
}

func (s *secrets) addDerived(text string) {
	if text == "" {
		return
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.texts == nil {
		s.texts = map[string]struct{}{}
	}
	for _, quoted := range []string{`"` + text + `"`, strconv.Quote(text), encodeJSON(text)} {
		s.texts[quoted[1:len(quoted)-1]] = struct{}{}
	}
}

// eachSecret visits each sensitive part of a value.
func eachSecret(data any, visit func(string)) {
	if !holds[secret](data) {
		return
	}
	mapLeaves(data, func(leaf any) any {
		if text, ok := leaf.(secret); ok {
			visit(string(text))
		}
		return nil
	})
}

// Secrets returns the NoEcho values, and what secure references and sensitive attributes have come to so far.
func (b *Bound) Secrets() []string {
	b.secrets.mu.RLock()
	defer b.secrets.mu.RUnlock()
	return slices.Sorted(maps.Keys(b.secrets.sources))
}

// Redact returns text, such as a handler's error, with Mask in place of each
// sensitive value that has been bound or evaluated so far, and of any long piece of one.
// It is stricter than a mask.Set, which must serve for all text and so lets values of under four bytes pass.
func (b *Bound) Redact(text string) string {
	b.secrets.mu.RLock()
	defer b.secrets.mu.RUnlock()
	if len(b.secrets.texts) == 0 {
		return text
	}
	pieces := map[string][]int{}
	for i := 0; i+pieceBytes <= len(text); i++ {
		pieces[text[i:i+pieceBytes]] = append(pieces[text[i:i+pieceBytes]], i)
	}
	hidden := make([]bool, len(text))
	hide := func(starts []int, length int) {
		for _, start := range starts {
			for i := range length {
				hidden[start+i] = true
			}
		}
	}
	for secret := range b.secrets.texts {
		if len(secret) < pieceBytes {
			hide(occurrences(text, secret), len(secret))
		}
		for i := 0; i+pieceBytes <= len(secret); i++ {
			hide(pieces[secret[i:i+pieceBytes]], pieceBytes)
			delete(pieces, secret[i:i+pieceBytes])
		}
	}
	return mask.Cover(text, hidden)
}

// occurrences returns where a short secret starts.
func occurrences(text, secret string) (starts []int) {
	for i := range len(text) {
		if strings.HasPrefix(text[i:], secret) && (len(secret) >= wordBytes || !mask.InWord(text, i-1) && !mask.InWord(text, i+len(secret))) {
			starts = append(starts, i)
		}
	}
	return starts
}
