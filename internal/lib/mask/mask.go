// Package mask hides sensitive values, such as those of NoEcho parameters, in
// text that has come from anywhere: a script's output, Slurm's errors, a reply.
//
// A value is found whatever its case, and however it is quoted, since quotes and
// backslashes are left out of the comparison. A long value is also found by any
// piece of it, as messages cut what they quote.
package mask

import (
	"slices"
	"strings"
	"sync"
)

// Stars stands for what is hidden. It is CloudFormation's own mask.
const Stars = "****"

// These lengths are in bytes, without quotes and backslashes.
const (
	// shortest is the length below which a value is in all text by chance, so that masking it would give it away.
	shortest = 4
	// shortestInWord is the length below which a value is masked only as a whole word.
	shortestInWord = 6
	// pieceLength is the shortest piece of a long value that is masked.
	pieceLength = 12
	// shortestOpening is the shortest start of a value that is masked at the end of unfinished text.
	shortestOpening = 3
)

// Set is the values to hide. The zero Set is empty, and so is a nil one. It is safe for concurrent use.
type Set struct {
	mu     sync.RWMutex
	values map[string]bool
	// needles are the texts to look for, by their first bytes.
	needles map[[shortest]byte][]string
	// openings are the starts of values that are too short to hold a needle.
	openings map[string]bool
}

// Has reports whether a value has been added.
func (s *Set) Has(value string) bool {
	s.mu.RLock()
	defer s.mu.RUnlock()
	return s.values[value]
}

// Empty reports whether there is nothing to hide.
func (s *Set) Empty() bool {
	if s == nil {
		return true
	}
	s.mu.RLock()
	defer s.mu.RUnlock()
	return len(s.needles) == 0
}

// Add has values hidden from now on.
func (s *Set) Add(values ...string) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.values == nil {
		s.values, s.needles, s.openings = map[string]bool{}, map[[shortest]byte][]string{}, map[string]bool{}
	}
	for _, value := range values {
		s.values[value] = true
		for _, form := range formsOf(value) {
			s.index(form)
		}
	}
}

func (s *Set) index(form string) {
	bare, _ := strip(form)
	if len(bare) < shortest {
		return
	}
	length := min(len(bare), pieceLength)
	for start := 0; start+length <= len(bare); start++ {
		needle := bare[start : start+length]
		head := headOf(needle)
		if !slices.Contains(s.needles[head], needle) {
			s.needles[head] = append(s.needles[head], needle)
		}
	}
	for end := shortestOpening; end < length; end++ {
		s.openings[bare[:end]] = true
	}
}

func headOf(text string) (head [shortest]byte) {
	copy(head[:], text)
	return head
}

// strip returns text in lower case and without quotes and backslashes, and where each of its bytes came from.
func strip(text string) (bare string, origins []int) {
	kept := make([]byte, 0, len(text))
	origins = make([]int, 0, len(text))
	for i := range len(text) {
		c := text[i]
		if c == '"' || c == '\'' || c == '\\' {
			continue
		}
		if 'A' <= c && c <= 'Z' {
			c += 'a' - 'A'
		}
		kept, origins = append(kept, c), append(origins, i)
	}
	return string(kept), origins
}

// Text returns text with Stars in place of each value.
func (s *Set) Text(text string) string {
	if len(text) < shortest || s.Empty() {
		return text
	}
	return Cover(text, s.find(text, false))
}

// Chunks masks a text that was written in chunks, which may end within a value.
// Unless the text is finished, what may be the start of a value is masked at its end.
func (s *Set) Chunks(chunks []string, finished bool) []string {
	if s.Empty() {
		return chunks
	}
	hidden := s.find(strings.Join(chunks, ""), !finished)
	masked := make([]string, len(chunks))
	start := 0
	for i, chunk := range chunks {
		masked[i] = Cover(chunk, hidden[start:start+len(chunk)])
		if start > 0 && chunk != "" && hidden[start-1] && hidden[start] { // the stars are in the chunk before
			masked[i] = strings.TrimPrefix(masked[i], Stars)
		}
		start += len(chunk)
	}
	return masked
}

// find says of each byte whether it is to be hidden.
func (s *Set) find(text string, unfinished bool) []bool {
	s.mu.RLock()
	defer s.mu.RUnlock()
	bare, origins := strip(text)
	hidden := make([]bool, len(text))
	hide := func(first, last int) {
		for i := first; i <= last; i++ {
			hidden[i] = true
		}
	}
	for i := range len(bare) {
		rest := bare[i:]
		for _, needle := range s.needles[headOf(rest)] {
			if !strings.HasPrefix(rest, needle) {
				continue
			}
			first, last := origins[i], origins[i+len(needle)-1]
			if len(needle) >= shortestInWord || !InWord(text, first-1) && !InWord(text, last+1) {
				hide(first, last)
			}
		}
		if unfinished && len(rest) < pieceLength && s.openings[rest] {
			hide(origins[i], len(text)-1)
		}
	}
	return hidden
}

// InWord reports whether a text has a letter or a digit at an index.
func InWord(text string, i int) bool {
	if i < 0 || i >= len(text) {
		return false
	}
	c := text[i]
	return '0' <= c && c <= '9' || 'a' <= c && c <= 'z' || 'A' <= c && c <= 'Z'
}

// Cover puts Stars in place of each run of hidden bytes.
func Cover(text string, hidden []bool) string {
	if !slices.Contains(hidden, true) {
		return text
	}
	var shown strings.Builder
	for i := range len(text) {
		if !hidden[i] {
			shown.WriteByte(text[i])
		} else if i == 0 || !hidden[i-1] {
			shown.WriteString(Stars)
		}
	}
	return strings.ToValidUTF8(shown.String(), "") // a piece may end within a character
}
