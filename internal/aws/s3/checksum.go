package s3

import (
	"crypto/md5"
	"crypto/sha1"
	"crypto/sha256"
	"crypto/sha512"
	"encoding/base64"
	"encoding/hex"
	"hash"
	"hash/crc32"
	"hash/crc64"
	"maps"
	"slices"
	"strings"
	"sync"

	"github.com/muster-hpc/muster/internal/lib/fault"
)

// Algorithm is a kind of checksum, by S3's name for it.
type Algorithm string

// The algorithms.
const (
	CRC32     Algorithm = "CRC32"
	CRC32C    Algorithm = "CRC32C"
	CRC64NVME Algorithm = "CRC64NVME"
	MD5       Algorithm = "MD5"
	SHA1      Algorithm = "SHA1"
	SHA256    Algorithm = "SHA256"
	SHA512    Algorithm = "SHA512"

	defaultAlgorithm = CRC64NVME
)

var nvmeTable = sync.OnceValue(func() *crc64.Table { return crc64.MakeTable(0x9a6c9329ac4bc9b5) })

var hashes = map[Algorithm]func() hash.Hash{
	CRC32:     func() hash.Hash { return crc32.NewIEEE() },
	CRC32C:    func() hash.Hash { return crc32.New(crc32.MakeTable(crc32.Castagnoli)) },
	CRC64NVME: func() hash.Hash { return crc64.New(nvmeTable()) },
	MD5:       md5.New, SHA1: sha1.New, SHA256: sha256.New, SHA512: sha512.New,
}

// Check accepts a known algorithm, or none.
func (a Algorithm) Check() error {
	if a == "" || hashes[a] != nil {
		return nil
	}
	return fault.Invalid("ChecksumAlgorithm", "Muster does not support %.40q; use one of %s", a, slices.Sorted(maps.Keys(hashes)))
}

func (a Algorithm) isCRC() bool { return strings.HasPrefix(string(a), "CRC") }

// Checksum is a digest in base 64.
type Checksum struct {
	Algorithm Algorithm `json:"algorithm"`
	// Value ends in a hyphen and the number of parts if it is composite.
	Value string `json:"value"`
}

// Composite reports whether it is a checksum of the parts' checksums, and not of the content.
func (c Checksum) Composite() bool { return strings.Contains(c.Value, "-") }

// Digests sum up some content.
type Digests struct {
	Size int64 `json:"size"`
	// ETag has no quotes. It is the content's MD5 unless that came in parts.
	ETag     string   `json:"etag,omitempty"`
	Checksum Checksum `json:"checksum,omitzero"`
}

// HasETag compares with an ETag as a client writes it, with or without quotes.
func (d Digests) HasETag(etag string) bool { return strings.Trim(etag, `"`) == d.ETag }

// digester works out Digests of what is written to it.
type digester struct {
	algorithm     Algorithm
	md5, checksum hash.Hash
	size          int64
}

func newDigester(a Algorithm) *digester {
	return &digester{algorithm: a, md5: md5.New(), checksum: hashes[a]()}
}

func (d *digester) Write(p []byte) (int, error) {
	d.size += int64(len(p))
	d.md5.Write(p)
	return d.checksum.Write(p)
}

func (d *digester) digests() Digests {
	return Digests{d.size, hex.EncodeToString(d.md5.Sum(nil)), Checksum{d.algorithm, base64Sum(d.checksum)}}
}

func base64Sum(h hash.Hash) string { return base64.StdEncoding.EncodeToString(h.Sum(nil)) }

func mismatch(what, claimed, actual string) error {
	return fault.Invalid(FieldChecksum, "the request gives the %s as %.100q, but that of the content is %q; nothing was stored, so send it again", what, claimed, actual)
}
