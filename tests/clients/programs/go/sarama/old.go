//go:build old

package main

import "github.com/IBM/sarama"

func cooperative() []sarama.BalanceStrategy {
	panic("sarama 1.38 has no cooperative rebalancing")
}
