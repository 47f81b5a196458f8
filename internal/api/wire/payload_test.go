package wire

import (
	"bufio"
	"errors"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"
	"testing/iotest"
	"testing/synctest"
	"time"
)

// chunkedExample is an upload of 66,560 a's with the signatures that S3's API
// reference gives for it, since the Go SDK does not sign chunks.
type chunkedExample struct {
	kind, signedHeaders, seed string
	chunks                    [3]string
	trailer                   string
}

var (
	plainExample = chunkedExample{
		signedChunks, "content-encoding;content-length;host;x-amz-content-sha256;x-amz-date;x-amz-decoded-content-length;x-amz-storage-class",
		"4f232c4386841ef735655705268965c44a0e4690baa4adea153f7db9fa80a0a9",
		[3]string{
			"ad80c730a21e5b8d04586a2213dd63b9a0e99e0e2307b0ade35a65485a288648",
			"0055627c9e194cb4542bae2aa5492e3c1575bbb81b612b7d234b86a503ef5497",
			"b6c6ea8a5354eaf15b3cb7646744f4275b71ea724fed81ceb9323e279d449df9",
		},
		"",
	}
	trailerExample = chunkedExample{
		signedChunksWithTrailer, "content-encoding;host;x-amz-content-sha256;x-amz-date;x-amz-decoded-content-length;x-amz-storage-class;x-amz-trailer",
		"106e2a8a18243abcf37539882f36619c00e2dfc72633413f02d3b74544bfeb8e",
		[3]string{
			"b474d8862b1487a5145d686f57f013e54db672cee1c953b3010fb58501ef5aa2",
			"1c1344b170168f8e65b41376b44b20fe354e373826ccbbe2c1d40a8cae51e5c7",
			"2ca2aba2005185cf7159c6277faf83795951dd77a3a99e6e65d5c9f85863f992",
		},
		"x-amz-checksum-crc32c:sOO8/Q==\r\nx-amz-trailer-signature:d81f82fc3505edab99d459891051a732e8730629a2e4a59689829ca17fe2e435\r\n",
	}
)

func (e chunkedExample) body() string {
	return "10000;chunk-signature=" + e.chunks[0] + "\r\n" + strings.Repeat("a", 65536) + "\r\n" +
		"400;chunk-signature=" + e.chunks[1] + "\r\n" + strings.Repeat("a", 1024) + "\r\n" +
		"0;chunk-signature=" + e.chunks[2] + "\r\n" + e.trailer + "\r\n"
}

// open verifies the example's headers, which are given any body.
func (e chunkedExample) open(t *testing.T, body string) *Payload {
	t.Helper()
	r := httptest.NewRequest(http.MethodPut, "/examplebucket/chunkObject.txt", strings.NewReader(e.body()))
	r.Host, r.Header = "s3.amazonaws.com", http.Header{
		"Content-Encoding": {"aws-chunked"}, "X-Amz-Content-Sha256": {e.kind}, "X-Amz-Date": {"20130524T000000Z"},
		"X-Amz-Decoded-Content-Length": {"66560"}, "X-Amz-Storage-Class": {"REDUCED_REDUNDANCY"},
		"Authorization": {algorithm + " Credential=AKIAIOSFODNN7EXAMPLE/20130524/us-east-1/s3/aws4_request,SignedHeaders=" + e.signedHeaders + ",Signature=" + e.seed},
	}
	if e.trailer != "" {
		r.Header.Set("X-Amz-Trailer", "x-amz-checksum-crc32c")
	}
	sig, refusal := parseSignature(r)
	if refusal != nil {
		t.Fatal(refusal)
	}
	payload, refusal := sig.openPayload(r, iotest.HalfReader(strings.NewReader(body)), "wJalrXUtnFEMI/K7MDENG/bPxRfiCYEXAMPLEKEY")
	if refusal != nil {
		t.Fatal(refusal)
	}
	return payload
}

func TestSignedChunks(t *testing.T) {
	for checksum, example := range map[string]chunkedExample{"": plainExample, "sOO8/Q==": trailerExample} {
		payload := example.open(t, example.body())
		if err := iotest.TestReader(payload, []byte(strings.Repeat("a", 66560))); err != nil {
			t.Errorf("%s: %.300v", example.kind, err)
		}
		if got := payload.Trailer.Get("X-Amz-Checksum-Crc32c"); got != checksum || payload.Size != 66560 {
			t.Errorf("%s: got the checksum %q and the size %d", example.kind, got, payload.Size)
		}
	}
}

func TestDamagedChunks(t *testing.T) {
	whole := trailerExample.body()
	before := func(text string) string { return strings.Split(whole, text)[0] }
	for name, c := range map[string]struct {
		body string
		want Cause
	}{
		"changed byte":        {strings.Replace(whole, "aaaa", "aaab", 1), WrongSignature},
		"missing chunk":       {whole[len(before("400;")):], WrongSignature},
		"changed trailer":     {strings.Replace(whole, "sOO8", "AAAA", 1), WrongSignature},
		"missing trailer":     {before("x-amz-checksum"), WrongSignature},
		"cut within a chunk":  {whole[:1000], Unreadable},
		"cut between chunks":  {before("400;"), Unreadable},
		"understated size":    {strings.Replace(whole, "400;", "3ff;", 1), Unreadable},
		"negative size":       {"-1\r\n", Unreadable},
		"endless line":        {strings.Repeat("0", 1<<20), Unreadable},
		"endless empty lines": {whole + strings.Repeat("\r\n", 100), Unreadable},
	} {
		_, err := io.ReadAll(trailerExample.open(t, c.body))
		if refusal, ok := errors.AsType[*Refusal](err); !ok || refusal.Cause != c.want {
			t.Errorf("%s: got %v, want cause %d", name, err, c.want)
		}
	}
}

// oneConn is a listener that has one connection to give.
type oneConn struct {
	net.Listener
	conn net.Conn
}

func (l *oneConn) Accept() (conn net.Conn, err error) {
	if conn, l.conn = l.conn, nil; conn == nil {
		return nil, net.ErrClosed
	}
	return conn, nil
}

func (*oneConn) Close() error { return nil }

// trickle gives a byte after each pause.
type trickle struct {
	io.Reader
	pause time.Duration
}

func (t trickle) Read(p []byte) (int, error) {
	<-time.After(t.pause)
	return t.Reader.Read(p[:1])
}

func TestBodyMayBeSlowButNotStall(t *testing.T) {
	for pause, want := range map[time.Duration]int{StallTimeout / 2: http.StatusOK, StallTimeout * 2: http.StatusBadRequest + int(Unreadable)} {
		synctest.Test(t, func(t *testing.T) {
			client, served := net.Pipe()
			server := &http.Server{Handler: testRouter(0), ReadTimeout: time.Minute}
			_ = server.Serve(&oneConn{conn: served}) // it returns at once, and leaves the connection being served

			d := newDraft("s3")
			d.body = "many times the server's limit"
			r := d.sign(t)
			r.Body = io.NopCloser(trickle{r.Body, pause})
			sent := make(chan error)
			go func() { sent <- r.Write(unbuffered{client}) }()
			reply, err := http.ReadResponse(bufio.NewReader(client), r)
			if err != nil {
				t.Fatal(err)
			}
			defer reply.Body.Close()
			if reply.StatusCode != want {
				t.Errorf("with pauses of %s: got status %d, want %d", pause, reply.StatusCode, want)
			}
			_ = client.Close()
			<-sent
			<-time.After(time.Hour) // for the server to finish closing
		})
	}
}

// unbuffered has WriteByte, so that Request.Write adds no buffer of its own.
type unbuffered struct{ io.Writer }

func (u unbuffered) WriteByte(b byte) error {
	_, err := u.Write([]byte{b})
	return err
}
