package cli

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"strings"

	"github.com/corral/corral/store/redisstore"
)

const (
	passwordFileFlag     = "redis-password-file"
	passwordFileVariable = "CORRAL_REDIS_PASSWORD_FILE"
	maxPasswordBytes     = 64 << 10
)

// withPasswordFile reads the file whenever the store wants a password, so that
// another program can keep a current token in it. Errors name source, the flag or
// variable that gave the path.
func withPasswordFile(source, path string) redisstore.Option {
	return redisstore.WithCredentials(func(context.Context) (user, password string, err error) {
		password, err = readPassword(path)
		if pathErr, ok := errors.AsType[*fs.PathError](err); ok {
			err = pathErr.Err // the path may be the password itself, by mistake
		}
		if err != nil {
			return "", "", fmt.Errorf("%s: %w", source, err)
		}
		return "", password, nil
	})
}

func readPassword(path string) (string, error) {
	info, err := os.Stat(path)
	if err != nil {
		return "", err
	}
	// Reading a pipe could wait forever.
	if !info.Mode().IsRegular() || info.Size() > maxPasswordBytes {
		return "", errors.New("want a regular file of at most 64 KiB")
	}
	data, err := os.ReadFile(path)
	return strings.TrimRight(string(data), "\r\n"), err
}
