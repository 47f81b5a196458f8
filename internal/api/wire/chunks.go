package wire

import (
	"bufio"
	"crypto/hmac"
	"encoding/hex"
	"errors"
	"fmt"
	"hash"
	"io"
	"net/http"
	"strconv"
	"strings"
)

const maxTrailerLines = 16

// chunkReader decodes the content encoding aws-chunked:
//
//	SIZE[;chunk-signature=HEX] CRLF DATA CRLF    for each chunk
//	0[;chunk-signature=HEX] CRLF
//	NAME:VALUE CRLF                              for each trailer
//	CRLF
type chunkReader struct {
	from *bufio.Reader
	// chain is nil if the chunks are not signed.
	chain   *signatureChain
	trailer http.Header

	// left and claimed are the unread bytes and the signature of the present chunk.
	left    int64
	claimed string
	err     error
}

func (c *chunkReader) Read(p []byte) (n int, err error) {
	if c.err == nil && c.left == 0 {
		c.err = c.beginChunk()
	}
	if c.err != nil {
		return 0, c.err
	}
	n, err = c.from.Read(p[:min(int64(len(p)), c.left)])
	c.left -= int64(n)
	if c.chain != nil {
		c.chain.content.Write(p[:n])
	}
	if err != nil {
		c.err = cutShort(err)
	} else if c.left == 0 {
		c.err = c.endChunk()
	}
	return n, c.err
}

func (c *chunkReader) beginChunk() error {
	line, err := c.line()
	if err != nil {
		return cutShort(err)
	}
	digits, extension, _ := strings.Cut(line, ";")
	size, err := strconv.ParseUint(digits, 16, 63)
	if err != nil {
		return badChunks("%.40q is not the size of a chunk", digits)
	}
	c.left, c.claimed = int64(size), strings.TrimPrefix(extension, "chunk-signature=")
	if size > 0 {
		return nil
	}
	if err := c.chain.verifyChunk(c.claimed); err != nil {
		return err
	}
	return c.readTrailer()
}

func (c *chunkReader) endChunk() error {
	if line, err := c.line(); err != nil {
		return cutShort(err)
	} else if line != "" {
		return badChunks("a chunk is longer than its size says")
	}
	return c.chain.verifyChunk(c.claimed)
}

// readTrailer returns io.EOF if all is well. Clients differ in the empty lines that they send.
func (c *chunkReader) readTrailer() error {
	var signed, claimed string
	for range maxTrailerLines {
		line, err := c.line()
		switch name, value, _ := strings.Cut(line, ":"); {
		case name == "x-amz-trailer-signature":
			claimed = strings.TrimSpace(value)
		case name != "":
			c.trailer.Add(name, strings.TrimSpace(value))
			signed += strings.ToLower(name) + ":" + strings.TrimSpace(value) + "\n"
		}
		if errors.Is(err, io.EOF) {
			if err := c.chain.verifyTrailer(signed, claimed); err != nil {
				return err
			}
		}
		if err != nil {
			return err
		}
	}
	return badChunks("more than %d lines follow the last chunk", maxTrailerLines)
}

func (c *chunkReader) line() (string, error) {
	line, err := c.from.ReadSlice('\n')
	if errors.Is(err, bufio.ErrBufferFull) {
		return "", badChunks("a line between chunks is longer than %d bytes", c.from.Size())
	}
	return strings.TrimRight(string(line), "\r\n"), err
}

func cutShort(err error) error {
	if errors.Is(err, io.EOF) {
		return badChunks("it ends before its last chunk")
	}
	return err
}

func badChunks(format string, args ...any) error {
	return &Refusal{Unreadable, "the body is not in aws-chunked encoding: " + fmt.Sprintf(format, args...)}
}

// signatureChain verifies signatures that each cover the one before, starting
// from the request's. A nil chain accepts anything.
type signatureChain struct {
	signature    // its value is the last one verified
	key          []byte
	content      hash.Hash // of the present chunk
	signsTrailer bool
}

func (c *signatureChain) verifyChunk(claimed string) error {
	if c == nil {
		return nil
	}
	defer c.content.Reset()
	return c.verifyNext("a chunk", claimed, algorithm+"-PAYLOAD", hashHex(nil)+"\n"+hex.EncodeToString(c.content.Sum(nil)))
}

func (c *signatureChain) verifyTrailer(trailer, claimed string) error {
	if c == nil || !c.signsTrailer && trailer == "" {
		return nil
	}
	return c.verifyNext("the trailer", claimed, algorithm+"-TRAILER", hashHex([]byte(trailer)))
}

func (c *signatureChain) verifyNext(what, claimed, kind, hashes string) error {
	if !hmac.Equal([]byte(c.signText(c.key, kind, c.value+"\n"+hashes)), []byte(claimed)) {
		return &Refusal{WrongSignature, "the signature of " + what + " does not match what arrived; send the request again"}
	}
	c.value = claimed
	return nil
}
