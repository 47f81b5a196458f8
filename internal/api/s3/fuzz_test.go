package s3_test

import (
	"bytes"
	"encoding/xml"
	"log/slog"
	"net/http"
	"net/http/httptest"
	"path/filepath"
	"testing"

	"github.com/muster-hpc/muster/internal/api/s3"
	"github.com/muster-hpc/muster/internal/api/wire"
	"github.com/muster-hpc/muster/internal/aws/account"
	s3records "github.com/muster-hpc/muster/internal/aws/s3"
	"github.com/muster-hpc/muster/internal/lib/store"
)

// FuzzDocuments sends an arbitrary body to each operation that takes XML. Every
// reply must be well formed, and none may be Muster's own error.
func FuzzDocuments(f *testing.F) {
	db, err := store.Open(f.Context(), filepath.Join(f.TempDir(), "state.db"))
	if err != nil {
		f.Fatal(err)
	}
	f.Cleanup(func() { _ = db.Close() })
	noBuiltIn := func(string) (map[string][]byte, bool) { return nil, false }
	buckets, err := s3records.Open(s3records.Options{DB: db, Dir: f.TempDir(), BuiltIn: noBuiltIn})
	if err != nil {
		f.Fatal(err)
	}
	service := s3.New(buckets, scriptLocations, slog.New(slog.DiscardHandler))
	send := func(method, target string, body []byte) *httptest.ResponseRecorder {
		reply := httptest.NewRecorder()
		service.Serve(reply, &wire.Request{
			HTTP: httptest.NewRequest(method, target, nil), Region: account.DefaultRegion,
			Payload: &wire.Payload{Reader: bytes.NewReader(body), Size: int64(len(body))},
		})
		return reply
	}
	send(http.MethodPut, "/fuzz", nil)
	send(http.MethodPut, "/fuzz/tagged", nil)
	var upload struct {
		ID string `xml:"UploadId"`
	}
	if err := xml.Unmarshal(send(http.MethodPost, "/fuzz/large?uploads", nil).Body.Bytes(), &upload); err != nil || upload.ID == "" {
		f.Fatalf("no upload was begun: %v", err)
	}

	operations := []struct{ method, target, seed string }{
		{http.MethodPut, "/fuzz", `<CreateBucketConfiguration xmlns="x"><LocationConstraint>eu-west-1</LocationConstraint></CreateBucketConfiguration>`},
		{http.MethodPut, "/fuzz?versioning", `<?xml version="1.0"?><VersioningConfiguration><Status>Suspended</Status></VersioningConfiguration>`},
		{http.MethodPost, "/fuzz?delete", `<Delete><Quiet>false</Quiet><Object><Key>a&amp;b</Key><VersionId>null</VersionId></Object></Delete>`},
		{http.MethodPut, "/fuzz/tagged?tagging", `<Tagging><TagSet><Tag><Key>k</Key><Value><![CDATA[v]]></Value></Tag></TagSet></Tagging>`},
		{http.MethodPost, "/fuzz/large?uploadId=" + upload.ID, `<CompleteMultipartUpload><Part><PartNumber>1</PartNumber><ETag>"e"</ETag><ChecksumCRC32>AAAAAA==</ChecksumCRC32></Part></CompleteMultipartUpload>`},
	}
	for i, op := range operations {
		f.Add(uint8(i), []byte(op.seed))
	}
	f.Fuzz(func(t *testing.T, choice uint8, body []byte) {
		op := operations[int(choice)%len(operations)]
		reply := send(op.method, op.target, body)
		if reply.Code == http.StatusInternalServerError {
			t.Fatalf("%s %s: %s", op.method, op.target, reply.Body)
		}
		if err := xml.Unmarshal(reply.Body.Bytes(), new(struct{})); err != nil && reply.Body.Len() > 0 {
			t.Fatalf("%s %s: the reply %q is not XML: %v", op.method, op.target, reply.Body, err)
		}
	})
}
